// Rules that come before the default routes: from SIDELANE_ALGORITHMS, and from a tuning table.
// docs/settings.md defines the table's format.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "routing/facts.hpp"

namespace sidelane::core {

// "COLLECTIVE[:MIN-MAX]=ALGORITHM,..."
std::vector<TuningRule> parse_overrides(std::string_view text);

// An error names the file and the line.
std::vector<TuningRule> parse_tuning_table(std::string_view text, std::string_view file);
std::string format_tuning_table(std::span<const TuningRule> rules);
std::string read_tuning_file(const std::string& path);

// From SIDELANE_ALGORITHMS and a tuning table, either of which may be empty.
std::vector<TuningRule> rules_from_text(std::string_view overrides, std::string_view table);

}  // namespace sidelane::core
