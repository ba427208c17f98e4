// Tells the engine's thread whether the program's threads are using a processor.
#pragma once

#include "base/processor_time.hpp"

namespace sidelane::core {

class ProgramLoad {
 public:
  // Since the last call, if that was long enough ago to tell.
  bool is_computing(Clock::time_point now) {
    if (now - since_ < std::chrono::microseconds(100)) return is_computing_;
    const Clock::duration used = processor_time(CLOCK_PROCESS_CPUTIME_ID) - processor_time();
    is_computing_ = 4 * (used - used_) > now - since_;
    used_ = used;
    since_ = now;
    return is_computing_;
  }

 private:
  Clock::time_point since_;
  Clock::duration used_{};
  bool is_computing_ = false;
};

}  // namespace sidelane::core
