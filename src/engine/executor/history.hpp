// What an engine recalls of operations that are over, in constant space: a newer entry takes an older one's
// place.
#pragma once

#include <vector>

#include "engine/executor/execution.hpp"

namespace sidelane::core {

class History {
 public:
  struct Finished {
    ContextId id{};
    Signature signature;
    int rank = -1;
  };

  void add(const Execution& execution) {
    if (!execution.error) finished_[place(execution.id)] = {execution.id, execution.call(), execution.rank};
    const SequenceNumber sequence = execution.operation->sequence;
    if (!has_passed(sequence)) next_[sequence.series % entries] = {sequence.series, sequence.number + 1};
  }

  // Only those that have succeeded.
  [[nodiscard]] const Finished* find(ContextId id) const {
    const Finished& entry = finished_[place(id)];
    return entry.id == id && entry.rank >= 0 ? &entry : nullptr;
  }
  // Whether this call, or a later one of its series, is over.
  [[nodiscard]] bool has_passed(SequenceNumber sequence) const {
    const SequenceNumber& next = next_[sequence.series % entries];
    return next.series == sequence.series && next.number > sequence.number;
  }

 private:
  static constexpr std::size_t entries = 512;
  static std::size_t place(ContextId id) { return static_cast<std::uint64_t>(id) % entries; }

  std::vector<Finished> finished_ = std::vector<Finished>(entries);
  std::vector<SequenceNumber> next_ = std::vector<SequenceNumber>(entries);
};

}  // namespace sidelane::core
