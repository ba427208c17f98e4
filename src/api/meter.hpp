// Counts and times the native API's calls, for SIDELANE_REPORT and SIDELANE_TRACE. Any thread may call.
#pragma once

#include "engine/operation.hpp"
#include "telemetry/counters.hpp"
#include "telemetry/timeline.hpp"

namespace sidelane::core {

class Meter {
 public:
  // Of one start of a request.
  struct Times {
    bool is_open = false;
    Clock::time_point began;
    Clock::time_point hidden_since;  // moved on by the time spent in waits
    Clock::duration waited{};
  };

  // The files are rank 0's, and may be empty. `timeline` may be null.
  Meter(std::string report, std::string trace, Timeline* timeline)
      : report_file(std::move(report)), trace_file(std::move(trace)), timeline_(timeline) {}

  // Each is for something that has lasted from `since` until now.
  void count_run(const Operation& operation, Clock::time_point since);
  void count_post(const Operation& operation, Times& times, Clock::time_point since);
  void count_wait(const Operation& operation, Times& times, Clock::time_point since, bool is_traced);
  // Does nothing while the operation is in flight, or if its end has been counted.
  void count_end(const Operation& operation, Times& times);

  // Nothing the second time.
  std::optional<mpi::Counters> take_totals();

  const std::string report_file;
  const std::string trace_file;

 private:
  void count_call(const Operation& operation, Clock::duration exposed);
  void trace(const Operation& operation, Timeline::Kind kind, Clock::time_point from, Clock::time_point to);

  std::mutex mutex_;
  mpi::Counters counters_;
  Timeline* timeline_;
  Clock::time_point started_at_ = Clock::now();
  bool is_taken_ = false;
};

}  // namespace sidelane::core
