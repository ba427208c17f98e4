// How a large message crosses a host while both ranks do nothing but wait for it.
//
// Two cores that copy through a ring outrun one that pins pages if they share a cache, and are far slower if
// they do not. Under a hypervisor not even the kernel knows which, so both methods are timed, for each power
// of two. A rank that also sends has no second core to gain, so such calls are timed apart.
#pragma once

#include <bit>

#include "messaging/message.hpp"

namespace sidelane::core {

class CopyMethodTuner {
 public:
  enum Method : std::size_t { single_copy, ring };

  Method begin(const Message& message, Clock::time_point now) {
    constexpr unsigned first_trials = 4;  // since the first of each method also pays for page faults
    constexpr unsigned retry_every = 16;
    Record& record = record_for(message);
    const unsigned count = record.messages++;
    const bool is_ring_better = record.cost[ring] < record.cost[single_copy];
    const bool takes_ring =
        count < first_trials ? count % 2 == 0 : is_ring_better != (count % retry_every == 0);
    timed_ = {&message, &record, takes_ring ? ring : single_copy, now};
    return timed_.method;
  }

  // Of messages that overlap, only the last to begin is timed.
  [[nodiscard]] bool is_timing(const Message& message) const { return &message == timed_.message; }
  void end(const Message& message, Clock::time_point now) {
    timed_.message = nullptr;
    double& cost = timed_.record->cost[timed_.method];
    // Being preempted once must not condemn a method.
    const double sample = seconds(now - timed_.began) / static_cast<double>(message.bytes + 1);
    cost = cost > 0 ? std::min(sample, 1.25 * cost) : sample;
  }

 private:
  struct Record {
    std::array<double, 2> cost{};  // seconds for a byte
    unsigned messages = 0;
  };
  struct Timed {
    const Message* message = nullptr;
    Record* record = nullptr;
    Method method{};
    Clock::time_point began;
  };

  Record& record_for(const Message& message) {
    return records_[message.context->has_requested ? 1 : 0][std::bit_width(message.bytes / 2)];
  }

  std::array<std::array<Record, 64>, 2> records_{};
  Timed timed_;
};

}  // namespace sidelane::core
