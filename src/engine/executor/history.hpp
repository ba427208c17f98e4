// What an engine recalls of operations that are over, in constant space: a newer entry takes an older one's
// place.
#pragma once

#include <vector>

#include "engine/operation.hpp"

namespace sidelane::core {

class History {
 public:
  struct Finished {
    OperationId id{};
    Signature signature;
    int rank = -1;
  };

  void add(const Operation& operation) {
    finished_[place(operation.id)] = {operation.id, operation.signature, operation.rank()};
    Turn& next = next_turns_[operation.turn.series % entries];
    if (next.series != operation.turn.series || next.number <= operation.turn.number)
      next = {operation.turn.series, operation.turn.number + 1};
  }

  [[nodiscard]] const Finished* find(OperationId id) const {
    const Finished& entry = finished_[place(id)];
    return entry.id == id && entry.rank >= 0 ? &entry : nullptr;
  }
  [[nodiscard]] bool has_passed(Turn turn) const {
    const Turn& next = next_turns_[turn.series % entries];
    return next.series == turn.series && next.number > turn.number;
  }

 private:
  static constexpr std::size_t entries = 512;
  static std::size_t place(OperationId id) { return static_cast<std::uint64_t>(id) % entries; }

  std::vector<Finished> finished_ = std::vector<Finished>(entries);
  std::vector<Turn> next_turns_ = std::vector<Turn>(entries);
};

}  // namespace sidelane::core
