// What the checker moves in place of data, and what each collective must make of it.
#pragma once

#include <cstdint>
#include <vector>

#include "base/hash.hpp"
#include "schedule/analysis/scenario.hpp"

namespace sidelane::core {

// Two fingerprints of an expression over input elements. They keep 4,096 ranks in memory, at the price that a
// wrong element passes with a chance of 2^-32.
struct Symbol {
  std::uint32_t inputs = 0;  // which elements, each how often
  std::uint32_t order = 0;   // and how they were bracketed

  static Symbol input(int rank, std::uint64_t element) {
    const auto hash = static_cast<std::uint32_t>(hash_pair(static_cast<std::uint64_t>(rank), element));
    return {hash, hash};
  }
  // Memory that nothing has written. It spoils whatever it is combined with.
  static Symbol garbage() { return input(-1, 0); }

  friend Symbol operator*(Symbol left, Symbol right) {
    return {left.inputs + right.inputs, static_cast<std::uint32_t>(hash_pair(left.order, right.order))};
  }
};

// A rank's send or receive stream before the collective.
std::vector<Symbol> initial_symbols(const RankPlan& plan, Space space);

// The definition of each collective. Ask for the ranks in order.
class ExpectedOutputs {
 public:
  explicit ExpectedOutputs(const Scenario& scenario);
  // The start of the rank's receive stream afterwards. Only `inputs` is meaningful.
  std::vector<Symbol> of(int rank);

 private:
  void accumulate(int rank);
  [[nodiscard]] std::optional<std::pair<int, int>> origin(int rank, int block) const;

  const Scenario& scenario_;
  std::vector<Symbol> sum_;
};

}  // namespace sidelane::core
