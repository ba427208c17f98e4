// Lets the program end a wait, as on Ctrl-C.
#pragma once

#include <sidelane/sidelane.h>

#include "base/backoff.hpp"
#include "base/error.hpp"

namespace sidelane::core {

struct Interrupted : Error {
  Interrupted() : Error(SIDELANE_CANCELLED, "the call was interrupted") {}
};

struct Interrupt {
  sidelane_interrupt function = nullptr;
  void* user = nullptr;
};

// The policy of one wait, which then throws Interrupted when the program says so.
class InterruptiblePolicy : public WaitPolicy {
 public:
  explicit InterruptiblePolicy(const Interrupt& interrupt) : ask_{interrupt} {
    if (interrupt.function == nullptr) return;
    longest_sleep = interval;
    when_idle.emplace(ask_);
  }
  InterruptiblePolicy(const InterruptiblePolicy&) = delete;

 private:
  static constexpr Clock::duration interval = std::chrono::milliseconds(50);

  struct Ask {
    void operator()() const {
      const Clock::time_point now = Clock::now();
      if (now < next) return;
      const bool is_first = std::exchange(next, now + interval) == Clock::time_point();
      if (!is_first && interrupt.function(interrupt.user) != 0) throw Interrupted();
    }

    Interrupt interrupt;
    mutable Clock::time_point next;
  };

  Ask ask_;
};

}  // namespace sidelane::core
