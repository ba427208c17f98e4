#pragma once

#include "bootstrap/bootstrap.hpp"
#include "config/settings.hpp"
#include "config/tuning_table.hpp"

namespace sidelane::core {

struct Configuration : Settings {
  std::string table;              // rank 0's tuning table
  std::vector<TuningRule> rules;  // from SIDELANE_ALGORITHMS and that table
  // Rank 0's settings say whether there is a report or a timeline.
  bool is_reported = false;
  bool is_traced = false;
  std::uint64_t job = 0;  // a secret that all ranks have
};

// Collective: two exchanges, and more for a tuning table. Throws on all ranks if a value is bad on any or if
// they differ. Unknown names get a warning. `given` are "NAME=value" entries that override the environment;
// there, an unknown name is an error.
Configuration agree_on_settings(const Bootstrap& bootstrap, std::span<const char* const> given = {});

}  // namespace sidelane::core
