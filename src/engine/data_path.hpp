// Moves and reduces an operation's bytes, wherever they lie.
#pragma once

#include <vector>

#include "engine/operation.hpp"
#include "memory/rank_memory.hpp"

namespace sidelane::core {

// How much the engine copies before it looks at the network again.
inline constexpr std::uint64_t slice_bytes = 512 * KiB;

class DataPath {
 public:
  explicit DataPath(RankMemory& memory) : memory_(memory) {}

  // Null if the range is not one piece of the engine's memory.
  std::byte* address(const Operation& operation, Range range);
  void read(const Operation& operation, Range range, std::byte* into);

  // Stores or reduces what has come for a step's target, from `offset` on.
  void deposit(StepRef step, std::uint64_t offset, std::span<const std::byte> incoming);
  // Does part of a copy or reduce step.
  void run_local(StepRef step, std::uint64_t offset, std::uint64_t bytes);

 private:
  static constexpr std::size_t bounce_bytes = 32 * KiB;

  void write(const Operation& operation, Range range, const std::byte* from);

  RankMemory& memory_;
  std::vector<std::byte> source_bounce_ = std::vector<std::byte>(bounce_bytes);
  std::vector<std::byte> operand_bounce_ = std::vector<std::byte>(bounce_bytes);
};

}  // namespace sidelane::core
