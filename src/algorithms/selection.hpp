// Chooses from what is equal on all ranks: the collective, the team and the agreed size.
#pragma once

#include "algorithms/tuning.hpp"
#include "base/function_ref.hpp"

namespace sidelane::core {

// The first rule that fits a call wins, and after the given rules come the built-in ones.
class Selection {
 public:
  explicit Selection(const std::vector<TuningRule>& given = {});

  // From SIDELANE_ALGORITHMS and a tuning table, either of which may be empty.
  static Selection from_text(std::string_view overrides, std::string_view table);

  [[nodiscard]] const Algorithm& choose(const Shape& shape, const Hosts& hosts) const;
  // For SIDELANE_OFFLOAD=auto. `bytes` is called only if the size matters.
  // Nothing if no rule says.
  [[nodiscard]] std::optional<Offloaded> offloaded(Collective collective, const Hosts& hosts,
                                                   FunctionRef<std::uint64_t()> bytes) const;

  // Between two ranks a small collective is one message each way, which a library sends as it is posted.
  // There is nothing for an engine to hide.
  static bool is_one_small_message(Collective collective, const Hosts& hosts,
                                   FunctionRef<std::uint64_t()> bytes);

 private:
  std::array<std::vector<TuningRule>, collective_count> rules_;
};

}  // namespace sidelane::core
