#include "config/configuration.hpp"

#include <unistd.h>

#include <algorithm>
#include <tuple>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/system.hpp"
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

// The first exchange has the same size in all versions, or ranks of two could not even report that. Protocols
// before 3 take it for a status, and after a failure gather texts as we do here, and show the first.
void require_one_protocol(const Bootstrap& bootstrap) {
  constexpr std::int32_t protocol_4 = SIDELANE_PEER_FAILED;  // protocol 3 has SIDELANE_MISMATCH
  const std::vector<std::int32_t> all = bootstrap.gather(protocol_4);
  const auto other =
      std::find_if(all.begin(), all.end(), [](std::int32_t word) { return word != protocol_4; });
  if (other == all.end()) return;
  const std::string message =
      fmt::format("rank {} runs another version of Sidelane than rank {}, which has " SIDELANE_VERSION
                  " with protocol 4; install one version on all hosts",
                  other - all.begin(), std::find(all.begin(), all.end(), protocol_4) - all.begin());
  std::ignore = bootstrap.gather_text(message);
  throw Error(SIDELANE_MISMATCH, message);
}

// What each rank tells all others. Of most fields only rank 0's count.
struct SettingsSummary {
  std::uint64_t hash = 0;  // of what must be alike
  std::uint64_t job = 0;
  bool has_unknown_names = false;
  bool has_table = false;
  bool is_reported = false;
  bool is_traced = false;
  std::uint32_t unused = 0;
};

}  // namespace

Configuration agree_on_settings(const Bootstrap& bootstrap, std::span<const char* const> given) {
  require_one_protocol(bootstrap);
  const std::string version = "version " SIDELANE_VERSION;
  Settings settings;
  std::string table;
  const std::vector<SettingsSummary> all = bootstrap.gather_or_fail_all([&] {
    settings = given.empty() ? Settings::from_environment() : environment_with(given);
    parse_overrides(settings.algorithms);
    if (bootstrap.rank() == 0 && !settings.tuning.empty())
      table = format_tuning_table(parse_tuning_table(read_tuning_file(settings.tuning), settings.tuning));
    return SettingsSummary{hash_pair(hash_text(version), Bootstrap::hash_lines(settings.shared)),
                           random_number(),
                           !settings.unknown.empty(),
                           !table.empty(),
                           !settings.report.empty(),
                           !settings.trace.empty()};
  });
  // The lowest rank that has seen a name speaks for all.
  if (std::none_of(all.begin(), all.begin() + bootstrap.rank(),
                   std::mem_fn(&SettingsSummary::has_unknown_names))) {
    for (const std::string& message : settings.unknown) say(message);
  }
  const SettingsSummary& first = all[0];
  if (std::any_of(all.begin(), all.end(),
                  [&](const SettingsSummary& other) { return other.hash != first.hash; })) {
    bootstrap.require_alike({version});
    bootstrap.require_alike(settings.shared);
  }
  if (first.has_table) table = bootstrap.broadcast_text(table, 0);
  return {settings,          table,           rules_from_text(settings.algorithms, table),
          first.is_reported, first.is_traced, first.job};
}

}  // namespace sidelane::core
