// Counts calls for SIDELANE_REPORT and SIDELANE_TRACE, and has both written at the end of the job.
#pragma once

#include <sidelane/calls.hpp>

#include "api/context.hpp"
#include "mpi/abi/library.hpp"
#include "telemetry/counters.hpp"
#include "telemetry/profile.hpp"

namespace sidelane::mpi {

class Reporter {
 public:
  // Runs a collective on the engine, over all ranks. False if it failed.
  using RunCall = core::FunctionRef<bool(const Call&)>;

  Reporter(const core::Bootstrap& bootstrap, const core::Configuration& settings);

  // Starting the engine is not the program's time.
  void restart_clock() { started_at_ = core::Clock::now(); }
  // Null unless there is to be a report or a trace.
  Counters* counters() { return counters_ ? &*counters_ : nullptr; }
  // For a runtime that sees all of the program's calls.
  void add_profile() {
    if (is_reported_) profile_ = std::make_unique<Profile>();
  }
  // Null unless it has been added, and there is to be a report.
  Profile* profile() { return profile_.get(); }
  // A clock reading if there are counters, else a dummy.
  [[nodiscard]] core::Clock::time_point now() const {
    return counters_ ? core::Clock::now() : core::Clock::time_point();
  }

  // Both are collective. The first is also a barrier: until every rank is there, our engine may have
  // something that another needs.
  void finish(core::Context& context, RunCall run);
  void finish_without_engine(MPI_Comm comm);

 private:
  [[nodiscard]] Counters own_totals() const;

  int ranks_;
  bool is_verified_;
  bool is_reported_;
  std::string report_;  // empty unless this rank writes it
  std::string trace_;
  std::optional<Counters> counters_;
  std::unique_ptr<Profile> profile_;
  core::Clock::time_point started_at_ = core::Clock::now();
};

}  // namespace sidelane::mpi
