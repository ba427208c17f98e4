// A clock that is far cheaper to read than the kernel's, for calls that take little longer than that.
#pragma once

#include "base/system.hpp"

namespace sidelane::core {

// It ticks at the processor's own rate, between tens of MHz and a few GHz.
inline std::uint64_t cycle_count() {
#if defined(__x86_64__)
  return __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
  std::uint64_t cycles = 0;
  asm volatile("mrs %0, cntvct_el0" : "=r"(cycles));
  return cycles;
#else
  return Clock::now().time_since_epoch().count();
#endif
}

class CycleClock {
 public:
  // Measures the counter's rate over all the time since construction. The clock stands still until then.
  void calibrate() {
    const Reading last = read_both();
    ns_per_cycle_ = 1e9 * seconds(last.time - first_.time) / static_cast<double>(last.cycles - first_.cycles);
  }

  // Only differences between its own readings have a meaning.
  [[nodiscard]] Clock::time_point now() const {
    const auto cycles = static_cast<std::int64_t>(cycle_count() - first_.cycles);
    return Clock::time_point(
        Clock::duration(static_cast<Clock::rep>(static_cast<double>(cycles) * ns_per_cycle_)));
  }

 private:
  struct Reading {
    Clock::time_point time;
    std::uint64_t cycles = 0;
  };

  // The closest of a few pairs, since the thread may lose its core between the two halves of one.
  static Reading read_both() {
    Reading closest;
    std::uint64_t least_gap = UINT64_MAX;
    for (int attempt = 0; attempt < 3; ++attempt) {
      const std::uint64_t before = cycle_count();
      const Clock::time_point time = Clock::now();
      if (const std::uint64_t gap = cycle_count() - before; gap < least_gap)
        closest = {time, before}, least_gap = gap;
    }
    return closest;
  }

  Reading first_ = read_both();
  double ns_per_cycle_ = 0;
};

}  // namespace sidelane::core
