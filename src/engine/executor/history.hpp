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
    SequenceNumber& next = next_in_series_[operation.sequence.series % entries];
    if (next.series != operation.sequence.series || next.number <= operation.sequence.number)
      next = {operation.sequence.series, operation.sequence.number + 1};
  }

  [[nodiscard]] const Finished* find(OperationId id) const {
    const Finished& entry = finished_[place(id)];
    return entry.id == id && entry.rank >= 0 ? &entry : nullptr;
  }
  [[nodiscard]] bool has_passed(SequenceNumber sequence) const {
    const SequenceNumber& next = next_in_series_[sequence.series % entries];
    return next.series == sequence.series && next.number > sequence.number;
  }

 private:
  static constexpr std::size_t entries = 512;
  static std::size_t place(OperationId id) { return static_cast<std::uint64_t>(id) % entries; }

  std::vector<Finished> finished_ = std::vector<Finished>(entries);
  std::vector<SequenceNumber> next_in_series_ = std::vector<SequenceNumber>(entries);
};

}  // namespace sidelane::core
