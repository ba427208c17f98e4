#include "config/configuration.hpp"

#include <unistd.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"

namespace sidelane::core {
namespace {

Settings environment_with(std::span<const char* const> given) {
  std::vector<std::string_view> names;
  for (const SettingDeclaration& declaration : setting_declarations()) names.push_back(declaration.name);
  std::vector<std::string_view> entries;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) entries.emplace_back(*entry);
  for (const char* text : given) {
    const std::string_view entry = text == nullptr ? "" : text;
    const std::string_view name = entry.substr(0, entry.find('='));
    if (name == entry) reject("the setting '{}' is not of the form NAME=value", printable(entry));
    if (std::find(names.begin(), names.end(), name) == names.end())
      reject("{} is not a setting; did you mean {}?", printable(name), core::nearest(name, names));
    std::erase_if(entries,
                  [&](std::string_view old) { return old.starts_with(entry.substr(0, name.size() + 1)); });
    entries.push_back(entry);
  }
  return Settings::parse(entries);
}

}  // namespace

Configuration agree_on_settings(const Bootstrap& bootstrap, std::span<const char* const> given) {
  Settings settings;
  std::string table;
  bootstrap.run_or_fail_all([&] {
    settings = given.empty() ? Settings::from_environment() : environment_with(given);
    parse_overrides(settings.algorithms);
    if (bootstrap.rank() != 0 || settings.tuning.empty()) return;
    table = format_tuning_table(parse_tuning_table(read_tuning_file(settings.tuning), settings.tuning));
  });
  // The lowest rank that has seen a name speaks for all.
  const std::vector<std::size_t> counts = bootstrap.gather(settings.unknown.size());
  if (std::all_of(counts.begin(), counts.begin() + bootstrap.rank(),
                  [](std::size_t count) { return count == 0; })) {
    for (const std::string& message : settings.unknown) say(message);
  }
  bootstrap.require_alike({"version " SIDELANE_VERSION " with protocol 2"});
  bootstrap.require_alike(settings.shared);
  table = bootstrap.gather_text(table)[0];
  return {settings, table, selection_from_text(settings.algorithms, table)};
}

}  // namespace sidelane::core
