// Rules that come before the built-in selection: from SIDELANE_ALGORITHMS, and from a tuning table.
// docs/tuning.md defines the table's format.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "algorithms/catalogue.hpp"

namespace sidelane::core {

struct Bounds {
  static constexpr std::uint64_t unlimited = ~std::uint64_t{0};

  std::uint64_t least = 0;
  std::uint64_t most = unlimited;

  [[nodiscard]] bool holds(std::uint64_t value) const { return value >= least && value <= most; }
  friend bool operator==(const Bounds&, const Bounds&) = default;
};

// Which forms of a call SIDELANE_OFFLOAD=auto gives to the engine.
enum class Offloaded { none, nonblocking, all };

struct TuningRule {
  Collective collective{};
  Bounds ranks;
  Bounds hosts;
  Bounds bytes;
  const Algorithm* algorithm = nullptr;
  std::optional<Offloaded> offloaded;  // an override leaves it open
};

// "COLLECTIVE[:MIN-MAX]=ALGORITHM,..."
std::vector<TuningRule> parse_overrides(std::string_view text);

// An error names the file and the line.
std::vector<TuningRule> parse_tuning_table(std::string_view text, std::string_view file);
std::string format_tuning_table(std::span<const TuningRule> rules);
std::string read_tuning_file(const std::string& path);

}  // namespace sidelane::core
