#include "config/configuration.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace sidelane::core {

Configuration agree_on_settings(const Bootstrap& bootstrap) {
  Settings settings;
  std::string table;
  bootstrap.run_or_fail_all([&] {
    settings = Settings::from_environment();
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
