#include "bench/common/work.hpp"

#include <algorithm>
#include <thread>

#include "base/system.hpp"

namespace sidelane::bench {

double microseconds(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return static_cast<double>(time.tv_sec) * 1e6 + static_cast<double>(time.tv_nsec) * 1e-3;
}

Worker::Worker(Work kind)
    : kind_(kind), memory_(kind == Work::memory ? 128 * core::MiB / sizeof(double) : 0) {
  constexpr std::uint64_t trial = 5'000'000;
  const double start = microseconds(CLOCK_THREAD_CPUTIME_ID);
  run_units(trial);
  units_per_us_ = trial / (microseconds(CLOCK_THREAD_CPUTIME_ID) - start);
}

// A unit is one dependent multiplication and addition, or one cache line of an array that no cache holds.
void Worker::run_units(std::uint64_t units) {
  double state = state_;
  for (std::uint64_t i = 0; memory_.empty() && i < units; ++i) state = state * 0.9999 + 0.5;
  for (std::uint64_t i = 0; !memory_.empty() && i < units; ++i) {
    memory_[position_] += state;
    position_ = (position_ + 8) & (memory_.size() - 1);
  }
  state_ = state;
}

void Worker::run(double us, double slice_us, core::FunctionRef<void()> between) {
  for (double left = us; left > 0;) {
    const double now = slice_us > 0 ? std::min(left, slice_us) : left;
    if (kind_ == Work::sleep) {
      std::this_thread::sleep_for(std::chrono::duration<double, std::micro>(now));
    } else {
      run_units(static_cast<std::uint64_t>(now * units_per_us_));
    }
    left -= now;
    if (slice_us > 0) between();
  }
}

double Worker::time_alone(double us) {
  const clockid_t clock = kind_ == Work::sleep ? CLOCK_MONOTONIC : CLOCK_THREAD_CPUTIME_ID;
  const double start = microseconds(clock);
  run(us, 0, [] {});
  return microseconds(clock) - start;
}

}  // namespace sidelane::bench
