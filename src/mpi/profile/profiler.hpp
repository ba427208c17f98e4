// Turns the times of a program's calls into the report's figures. docs/report.md states the estimates.
#pragma once

#include "mpi/objects/communicators.hpp"
#include "mpi/profile/link_speeds.hpp"
#include "mpi/profile/transfer.hpp"

namespace sidelane::mpi {

class Profiler {
 public:
  using Duration = core::Clock::duration;

  // How long a transfer takes alone.
  struct Cost {
    Duration latency{};
    double seconds_per_byte = 0;
    bool is_between_hosts = false;

    [[nodiscard]] Duration of(std::uint64_t bytes) const {
      const std::chrono::duration<double> time(seconds_per_byte * static_cast<double>(bytes));
      return latency + std::chrono::duration_cast<Duration>(time);
    }
  };

  // One use of a request, from its post.
  struct Flight {
    Transfer transfer;
    Cost cost;
    Duration posted_at{};  // on the clock of time_outside()
    Duration in_mpi{};     // its share of the calls that posted and completed it
    bool is_progressed = false;
    bool is_polled = false;  // the program has tested it, and so made progress itself

    [[nodiscard]] Duration alone() const { return cost.of(transfer.bytes); }
  };

  struct Surroundings {
    const Communicators* communicators;  // null without an engine
    bool engine_has_own_core;
    bool has_spare_core;
  };

  Profiler(Profile& profile, const LinkSpeeds& speeds, const Surroundings& surroundings)
      : profile_(profile), speeds_(speeds), surroundings_(surroundings) {}

  [[nodiscard]] Cost cost_of(const Transfer& transfer) const;
  // Ends a call of the program's, and returns its time.
  Duration end_call(Duration time);
  // A clock that stands still during the program's MPI calls.
  [[nodiscard]] Duration time_outside() const {
    return core::Clock::now().time_since_epoch() - Duration(time_in_mpi_.load(std::memory_order_relaxed));
  }

  void count_blocking(const Transfer& transfer, Duration time);
  // For the requests that one call has completed. They shared the link, and the program's time.
  void count_completed(std::span<const Flight> flights);

  Profile& profile() { return profile_; }

 private:
  void count(const Profile::Row& row, const Flight& flight, Duration moving);
  void count_gain(const Flight& flight, Duration hidden);
  void count_possible_gain(const Flight& flight, Duration could_hide);

  Profile& profile_;
  LinkSpeeds speeds_;
  Surroundings surroundings_;
  std::atomic<Duration::rep> time_in_mpi_ = 0;
};

}  // namespace sidelane::mpi
