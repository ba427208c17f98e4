// What SIDELANE_TRACE records on one rank.
#pragma once

#include <mutex>
#include <vector>

#include "base/system.hpp"
#include "schedule/collective.hpp"

namespace sidelane::core {

// Any thread may add. It keeps the first events and counts the rest.
class Timeline {
 public:
  // The first five are in the order of Action.
  enum class Kind : std::uint8_t {
    send,
    receive,
    receive_reduce,
    copy,
    reduce,
    operation,
    post,
    wait,
    library
  };
  struct Event {
    Clock::time_point begin;
    Clock::time_point end;
    std::uint64_t number = 0;  // in its sequence
    std::uint64_t bytes = 0;
    std::int32_t peer = -1;  // of the job
    Kind kind{};
    Collective collective{};
    std::uint16_t unused = 0;
  };

  // So that a whole job's file stays of a size that a viewer opens.
  static std::size_t capacity_for(int ranks) {
    return std::clamp<std::size_t>((1U << 19) / ranks, 64, 1U << 16);
  }

  explicit Timeline(int ranks) : capacity_(capacity_for(ranks)) { events_.reserve(capacity_); }

  void add(const Event& event) {
    const std::lock_guard lock(mutex_);
    events_.size() < capacity_ ? events_.push_back(event) : void(++dropped_);
  }
  // Adds another timeline's, on top of this one's capacity.
  void merge(std::span<const Event> events, std::uint64_t dropped) {
    const std::lock_guard lock(mutex_);
    events_.insert(events_.end(), events.begin(), events.end());
    dropped_ += dropped;
  }

  // The events, and how many more there were. Nothing is recorded afterwards.
  std::pair<std::vector<Event>, std::uint64_t> take() {
    const std::lock_guard lock(mutex_);
    capacity_ = 0;
    return {std::move(events_), dropped_};
  }

 private:
  std::mutex mutex_;
  std::size_t capacity_;
  std::vector<Event> events_;
  std::uint64_t dropped_ = 0;
};

}  // namespace sidelane::core
