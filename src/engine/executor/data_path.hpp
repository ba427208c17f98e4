// Moves and reduces an operation's bytes, unless they are remote.
#pragma once

#include "engine/executor/execution.hpp"
#include "engine/executor/rank_memory.hpp"

namespace sidelane::core {

class DataPath {
 public:
  explicit DataPath(RankMemory& memory);
  RankMemory& memory() { return memory_; }

  // Null if the range is not one piece of the engine's memory.
  std::byte* address(const Execution& execution, Range range);
  void read(const Execution& execution, Range range, std::byte* into);
  void write(const Execution& execution, Range range, const std::byte* from);
  // A reducing step's operation, with the operands in its order. The result may replace either.
  static void combine(const StepState& step, const std::byte* incoming, const std::byte* own,
                      std::byte* result, std::size_t bytes) {
    const bool is_left = step.step->side == Side::left;
    step.execution().reducer(is_left ? incoming : own, is_left ? own : incoming, result, bytes);
  }

  // Stores or reduces what has come for a step's target, from `offset` on.
  void deposit(const StepState& step, std::uint64_t offset, std::span<const std::byte> incoming);
  // Does part of a copy or reduce step.
  void run_local(const StepState& step, std::uint64_t offset, std::uint64_t bytes) {
    copy(step, step, offset, bytes);
  }
  // Takes part of one step's source to another's target.
  void copy(const StepState& giver, const StepState& step, std::uint64_t offset, std::uint64_t bytes);
  // Turns the last slice of the remaining sums into averages.
  void divide_slice(Execution& execution);

 private:
  RankMemory& memory_;
  Mapping source_bounce_;
  Mapping operand_bounce_;
};

}  // namespace sidelane::core
