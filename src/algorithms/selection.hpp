// Chooses from what is equal on all ranks: the collective, the team and the agreed size.
#pragma once

#include <optional>

#include "algorithms/catalogue.hpp"
#include "base/function_ref.hpp"

namespace sidelane::core {

struct Bounds {
  static constexpr std::uint64_t unlimited = ~std::uint64_t{0};

  std::uint64_t least = 0;
  std::uint64_t most = unlimited;

  [[nodiscard]] bool holds(std::uint64_t value) const { return value >= least && value <= most; }
  friend bool operator==(const Bounds&, const Bounds&) = default;
};

// Which forms of a call SIDELANE_OFFLOAD=auto gives to the engine.
enum class Offloaded { none, nonblocking, all, blocking };

struct TuningRule {
  Collective collective{};
  Bounds ranks;
  Bounds hosts;
  Bounds bytes;
  const Algorithm* algorithm = nullptr;
  std::optional<Offloaded> offloaded;  // an override leaves it open
};

// The first rule that fits a call wins, and after the given rules come the built-in ones.
class Selection {
 public:
  explicit Selection(const std::vector<TuningRule>& given = {});

  [[nodiscard]] const Algorithm& choose(const Shape& shape, const Hosts& hosts) const;
  // Whether SIDELANE_ALGORITHMS names an algorithm for the call, which only the executor can follow.
  [[nodiscard]] bool is_overridden(const Shape& shape) const {
    return !rules_[static_cast<std::size_t>(shape.collective)].empty() && has_override(shape);
  }
  // For SIDELANE_OFFLOAD=auto. `bytes` is called only if the size matters.
  // Nothing if no rule says.
  [[nodiscard]] std::optional<Offloaded> offloaded(Collective collective, const Hosts& hosts,
                                                   FunctionRef<std::uint64_t()> bytes) const;

 private:
  [[nodiscard]] bool has_override(const Shape& shape) const;

  std::array<std::vector<TuningRule>, collective_count> rules_;
};

}  // namespace sidelane::core
