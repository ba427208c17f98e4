// Counts and times the calls of MPI programs and of the native API, for SIDELANE_REPORT and SIDELANE_TRACE,
// and has both written at the end. Without those settings it does nothing.
#pragma once

#include <mutex>

#include "api/context.hpp"
#include "base/cycle_clock.hpp"
#include "sidelane/calls.hpp"
#include "telemetry/counters.hpp"
#include "telemetry/profile.hpp"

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
  struct Wait {
    Clock::time_point from;
    Clock::time_point to;
    int requests = 1;  // which share its time
    bool is_traced = false;
  };
  // Runs a collective over all ranks. False if it failed.
  using RunCall = FunctionRef<bool(const Call&)>;

  Meter(const Bootstrap& bootstrap, const Configuration& settings);

  // Starting the engine is not the program's time.
  void restart_clock() {
    started_at_ = Clock::now();
    cycle_clock_.calibrate();
  }
  void use_timeline(Timeline* timeline) { timeline_ = timeline; }

  [[nodiscard]] bool is_on() const { return is_on_; }
  // A dummy unless it is on.
  [[nodiscard]] Clock::time_point now() const { return is_on_ ? Clock::now() : Clock::time_point(); }
  // For both ends of a call that takes little longer than reading the clock does. It needs restart_clock().
  [[nodiscard]] Clock::time_point quick_now() const {
    return is_on_ && timeline_ == nullptr ? cycle_clock_.now() : now();
  }

  static std::uint64_t bytes_of(const Operation& call) {
    return std::max(call.shape.send.total(), call.shape.receive.total());
  }

  // A blocking call.
  void count_run(const Operation& call, Clock::time_point from, Clock::time_point to) {
    if (!is_on_) return;
    count_call(call, to - from);
    counters_.add(call.shape.collective, Measure::blocking_ns, to - from);
    trace(call, Timeline::Kind::wait, from, to);
    trace(call, Timeline::Kind::operation, from, to);
  }
  void count_passed(Collective collective, CallForm form, Reason reason, Clock::time_point from,
                    Clock::time_point to);
  void count_post(const Operation& call, Times& times, Clock::time_point since);
  void count_wait(const Operation& call, Times& times, const Wait& wait);
  // Does nothing while the operation is in flight, or if its end has been counted.
  void count_end(const Operation& call, Times& times);
  void count_difference(Collective collective) { counters_.add(collective, Measure::differences, 1U); }

  // Collective, and a barrier, but only the first time. `context` is null if there is no engine.
  void finish(Context* context, RunCall run);

 protected:
  mpi::Counters counters_;
  std::unique_ptr<mpi::Profile> profile_;  // only where all of a program's calls are seen
  std::string report_file_;                // empty unless this rank writes it
  std::string trace_file_;
  bool is_verified_ = false;

 private:
  using Measure = mpi::Counters::Measure;

  void count_call(const Operation& call, Clock::duration exposed) {
    counters_.add(call.shape.collective, Measure::calls, 1U);
    counters_.add(call.shape.collective, Measure::bytes, bytes_of(call));
    counters_.add(call.shape.collective, Measure::exposed_ns, exposed);
  }
  void trace(const Operation& call, Timeline::Kind kind, Clock::time_point from, Clock::time_point to) {
    if (timeline_ != nullptr)
      timeline_->add({from, to, call.sequence.number, bytes_of(call), -1, kind, call.shape.collective});
  }

  int ranks_;
  bool is_on_;
  std::atomic<bool> is_finished_ = false;
  std::mutex mutex_;  // of all Times, since any thread may wait for a request
  Timeline* timeline_ = nullptr;
  Clock::time_point started_at_ = Clock::now();
  CycleClock cycle_clock_;
};

}  // namespace sidelane::core
