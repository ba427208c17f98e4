// What a thread does between polls that find nothing: it spins, then yields, then naps for ever longer.
#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <thread>

#include "base/function_ref.hpp"
#include "base/system.hpp"

namespace sidelane::core {

// What the program asks of a wait that it makes.
struct WaitPolicy {
  Clock::time_point deadline = Clock::time_point::max();
  // How often a sleeping waiter looks at its condition unprompted. Zero: it never sleeps.
  Clock::duration longest_sleep = Clock::duration::max();
  // Polls the MPI library, or asks for an interrupt: every few polls, and before each yield or nap.
  std::optional<FunctionRef<void()>> when_idle;
};

class Backoff {
 public:
  struct Profile {
    // Each wake-up costs time, and so does each nap that outlasts the wait. The sum is least if naps grow
    // with the square root of the time waited.
    [[nodiscard]] Clock::duration nap_after(Clock::duration waited) const {
      const std::chrono::duration<double> nap(std::sqrt(seconds(wake_up_cost) * seconds(waited)));
      return std::clamp(std::chrono::duration_cast<Clock::duration>(nap), shortest_nap, longest_nap);
    }

    unsigned spins = 0;  // polls that follow each other at once
    Clock::duration awake_for{};
    bool yields = true;  // after the spins; cores may be shared although the bindings do not show it
    Clock::duration wake_up_cost{};
    Clock::duration shortest_nap{};
    Clock::duration longest_nap{};
  };

  // A poll has found something.
  void reset() {
    idle_polls_ = 0;
    idle_since_ = {};
  }

  // Since the spins ended.
  Clock::duration waited() {
    const Clock::time_point now = Clock::now();
    if (idle_since_ == Clock::time_point()) idle_since_ = now;
    return now - idle_since_;
  }
  [[nodiscard]] bool is_spinning(const Profile& profile) const { return idle_polls_ < profile.spins; }

  // For each poll, whatever it finds.
  void count_poll(const WaitPolicy& policy) {
    if (policy.when_idle && ++polls_ % 16 == 0) (*policy.when_idle)();
  }

  // After a poll that has found nothing. False, without any delay, once it is time to sleep.
  bool stay_awake(const Profile& profile, const WaitPolicy& policy = {}) {
    if (is_spinning(profile)) return ++idle_polls_, true;
    if (policy.longest_sleep > Clock::duration() && waited() >= profile.awake_for) return false;
    // Where the core is shared, the rank that is awaited gets it first. The library may yield in its poll,
    // and a second yield would then give away a turn without a look at what is awaited.
    constexpr unsigned turns_per_poll = 8;
    if (policy.when_idle && ++idle_polls_ % turns_per_poll == 0) {
      (*policy.when_idle)();
    } else if (profile.yields) {
      std::this_thread::yield();
    }
    return true;
  }

  Clock::duration nap(const Profile& profile) { return profile.nap_after(waited()); }

  // The two together, for a thread that has no descriptor to sleep on.
  void pause(const Profile& profile, const WaitPolicy& policy = {}) {
    if (stay_awake(profile, policy)) return;
    if (policy.when_idle) (*policy.when_idle)();
    std::this_thread::sleep_for(std::min(nap(profile), policy.longest_sleep));
  }

 private:
  unsigned polls_ = 0;
  unsigned idle_polls_ = 0;
  Clock::time_point idle_since_;
};

namespace backoff {
using namespace std::chrono_literals;

// A thread of the program's, whose polls read memory, make system calls, or take a core from another rank.
inline constexpr Backoff::Profile on_memory{512, 2ms, true, 2us, 50us, 1ms};
inline constexpr Backoff::Profile on_system_calls{4, 2ms, true, 2us, 50us, 1ms};
inline constexpr Backoff::Profile oversubscribed{0, 2ms, true, 2us, 50us, 1ms};

// A thread of Sidelane's. With a core of its own it polls for as long as a program's step may take. Beside a
// program that computes, each of its wake-ups is that program's loss.
inline constexpr Backoff::Profile on_own_core{0, 50ms};
inline constexpr Backoff::Profile beside_program{0, 0s, true, 250us, 200us, 4ms};
inline constexpr Backoff::Profile in_library_beside_program{0, 0s, true, 1ms, 300us, 20ms};
// It polls for a while without yielding, as a peer answers sooner than a sleep would end.
constexpr Backoff::Profile lingering(Clock::duration time) { return {0, time, false}; }

// What no descriptor signals: an event that is due, one that may never come, and room for a refused call.
inline constexpr Backoff::Profile unsignalled{0, 0s, true, 25us, 50us, 1ms};
inline constexpr Backoff::Profile unexpected{0, 0s, true, 2ms, 50us, 40ms};
inline constexpr Backoff::Profile refused{0, 0s, true, 25us, 50us, 10ms};
// Each poll is work for one process that all ranks ask.
inline constexpr Backoff::Profile asking_a_server{0, 0s, true, 4ms, 200us, 200ms};

}  // namespace backoff
}  // namespace sidelane::core
