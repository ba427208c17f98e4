// Which way a large message crosses a host while both ranks do nothing but wait for it.
//
// Two cores that copy through a ring outrun one that pins pages if they share a cache, and are far slower if
// they do not. Under a hypervisor not even the kernel knows which, so both ways are timed, for each power of
// two.
#pragma once

#include <bit>

#include "engine/operation.hpp"

namespace sidelane::core {

class CopyMethodTuner {
 public:
  enum Way : std::size_t { single_copy, ring };

  Way begin(StepRef step, Clock::time_point now) {
    constexpr unsigned first_trials = 4;  // since the first of each way also pays for page faults
    constexpr unsigned retry_every = 16;
    Record& record = record_for(step);
    const unsigned turn = record.messages++;
    const bool is_ring_better = record.cost[ring] < record.cost[single_copy];
    const bool takes_ring = turn < first_trials ? turn % 2 == 0 : is_ring_better != (turn % retry_every == 0);
    timed_ = {step, takes_ring ? ring : single_copy, now};
    return timed_.way;
  }

  // Of messages that overlap, only the last to begin is timed.
  [[nodiscard]] bool is_timing(StepRef step) const {
    return step.operation == timed_.step.operation && step.id == timed_.step.id;
  }
  void end(Clock::time_point now) {
    const StepRef step = std::exchange(timed_.step, {});
    double& cost = record_for(step).cost[timed_.way];
    // Being preempted once must not condemn a way.
    const double sample = seconds(now - timed_.began) / static_cast<double>(step.step().bytes);
    cost = cost > 0 ? std::min(sample, 1.25 * cost) : sample;
  }

 private:
  struct Record {
    std::array<double, 2> cost{};  // seconds for a byte
    unsigned messages = 0;
  };
  struct Timed {
    StepRef step;
    Way way{};
    Clock::time_point began;
  };

  Record& record_for(StepRef step) { return records_[std::bit_width(step.step().bytes / 2)]; }

  std::array<Record, 64> records_{};
  Timed timed_;
};

}  // namespace sidelane::core
