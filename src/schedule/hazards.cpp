#include "schedule/hazards.hpp"

namespace sidelane::core {

Hazards::Intervals::iterator Hazards::split_at(std::uint64_t offset) {
  const auto next = intervals_.upper_bound(offset);
  const auto around = std::prev(next);
  return around->first == offset ? around : intervals_.emplace_hint(next, offset, around->second);
}

void Hazards::read(Range range, StepId step, std::vector<StepId>& conflicts) {
  const auto end = split_at(range.end());
  for (auto entry = split_at(range.offset); entry != end; ++entry) {
    Interval& interval = entry->second;
    if (interval.writer != none) conflicts.push_back(interval.writer);
    readers_.push_back({step, interval.readers});
    interval.readers = static_cast<std::uint32_t>(readers_.size() - 1);
  }
}

void Hazards::write(Range range, StepId step, std::vector<StepId>& conflicts) {
  const auto end = split_at(range.end());
  const auto first = split_at(range.offset);
  for (auto entry = first; entry != end; ++entry) {
    const Interval& interval = entry->second;
    // The readers wait for the writer already.
    if (interval.readers == none && interval.writer != none) conflicts.push_back(interval.writer);
    for (auto reader = interval.readers; reader != none; reader = readers_[reader].next) {
      conflicts.push_back(readers_[reader].step);
    }
  }
  intervals_.erase(std::next(first), end);
  first->second = {step, none};
}

}  // namespace sidelane::core
