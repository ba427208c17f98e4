#include "mpi/reporter.hpp"

#include <unistd.h>

#include "api/gather_trace.hpp"
#include "telemetry/report.hpp"

namespace sidelane::mpi {

using core::Clock;

Reporter::Reporter(const core::Bootstrap& bootstrap, const core::Configuration& settings)
    : ranks_(bootstrap.size()),
      is_verified_(settings.verify),
      is_reported_(settings.is_reported),
      report_(bootstrap.rank() == 0 ? settings.report : ""),
      trace_(settings.trace) {
  if (settings.is_reported || settings.is_traced) counters_.emplace();
  MPI_Comm parent{};
  LIBRARY(MPI_Comm_get_parent)(&parent);
  // A spawned job inherits the settings, and must not write over its parent's files.
  for (std::string* file : {&report_, &trace_}) {
    if (parent != MPI_COMM_NULL && !file->empty() && *file != "-") *file += fmt::format(".{}", getpid());
  }
}

Counters Reporter::own_totals() const {
  Counters totals = counters_.value_or(Counters());
  totals.add(Counters::JobMeasure::run_ns, std::chrono::nanoseconds(Clock::now() - started_at_).count());
  return totals;
}

void Reporter::finish(core::Context& context, RunCall run) {
  Counters totals = own_totals();
  if (!context.engine().has_own_core()) totals.add(Counters::JobMeasure::ranks_sharing_a_core, 1);
  if (context.timeline() != nullptr) core::gather_trace(context, run, trace_);
  const auto sum = [&](std::span<std::uint64_t> values) { run(allreduce(in_place, values, Op::sum)); };
  sum(totals.counters());
  if (profile_) sum(profile_->counters());
  if (report_.empty()) return;
  write_report(totals,
               {ranks_, name(context.placement()), context.engine().transports(), is_verified_, profile()},
               report_);
}

void Reporter::finish_without_engine(MPI_Comm comm) {
  if (!counters_) return;
  Counters totals = own_totals();
  const auto sum = [&](std::span<std::uint64_t> values) {
    LIBRARY(MPI_Allreduce)
    (MPI_IN_PLACE, values.data(), static_cast<int>(values.size()), MPI_UINT64_T, MPI_SUM, comm);
  };
  sum(totals.counters());
  if (profile_) sum(profile_->counters());
  if (!report_.empty()) write_report(totals, {ranks_, "none", "none", is_verified_, profile()}, report_);
}

}  // namespace sidelane::mpi
