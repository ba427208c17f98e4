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

}  // namespace sidelane::core
