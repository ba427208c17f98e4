// Turns the times of a program's calls into the report's figures.
#pragma once

#include "mpi/objects/communicators.hpp"
#include "mpi/profile/transfer.hpp"

namespace sidelane::mpi {

class Profiler {
 public:
  using Duration = core::Clock::duration;

  // One use of a request, from its post.
  struct Flight {
    Transfer transfer;
    bool can_hide = false;
    Duration posted_at{};  // on the clock of time_outside()
    Duration in_mpi{};     // its share of the calls that posted and completed it
    bool is_progressed = false;
    bool is_polled = false;  // the program has tested it, and so made progress itself

    // For sharing out the time of a call that concerns several.
    [[nodiscard]] double weight() const { return static_cast<double>(transfer.bytes + core::KiB); }
  };

  struct Surroundings {
    const Communicators* communicators;  // null without an engine
    bool has_several_hosts;
    bool has_spare_core;
    bool may_use_gpus;
  };

  Profiler(Profile& profile, const Surroundings& surroundings)
      : profile_(profile), surroundings_(surroundings) {}

  // Whether the program would gain if another thread moved the data.
  [[nodiscard]] bool can_hide(const Transfer& transfer) const;
  // Ends a call of the program's, and returns its time.
  Duration end_call(Duration time);
  // A clock that stands still during the program's MPI calls.
  [[nodiscard]] Duration time_outside() const {
    return core::Clock::now().time_since_epoch() - Duration(time_in_mpi_.load(std::memory_order_relaxed));
  }

  void count_blocking(const Transfer& transfer, Duration time);
  // For the requests that one call has completed. They shared the program's time.
  void count_completed(std::span<const Flight> flights);

  Profile& profile() { return profile_; }

 private:
  Profile::Row count(const Transfer& transfer, bool is_nonblocking, Duration time);

  Profile& profile_;
  Surroundings surroundings_;
  std::atomic<Duration::rep> time_in_mpi_ = 0;
};

}  // namespace sidelane::mpi
