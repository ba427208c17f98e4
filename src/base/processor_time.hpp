// The processor time that a thread or its process has used.
#pragma once

#include <ctime>

#include "base/system.hpp"

namespace sidelane::core {

inline Clock::duration processor_time(clockid_t clock = CLOCK_THREAD_CPUTIME_ID) {
  timespec time{};
  clock_gettime(clock, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

// Far cheaper than the clock. It ticks at the processor's own rate, between tens of MHz and a few GHz.
inline std::uint64_t cycle_count() {
#if defined(__x86_64__)
  return __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
  std::uint64_t count = 0;
  asm volatile("mrs %0, cntvct_el0" : "=r"(count));
  return count;
#else
  return Clock::now().time_since_epoch().count();
#endif
}

}  // namespace sidelane::core
