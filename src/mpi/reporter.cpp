#include "mpi/reporter.hpp"

#include <unistd.h>

#include "telemetry/report.hpp"
#include "telemetry/trace_file.hpp"

namespace sidelane::mpi {

using core::Clock;
using core::Timeline;

Reporter::Reporter(const core::Bootstrap& bootstrap, core::Configuration& settings)
    : ranks_(bootstrap.size()),
      is_verified_(settings.verify),
      report_(bootstrap.rank() == 0 ? settings.report : ""),
      trace_(settings.trace) {
  const auto [is_reported, is_traced] = bootstrap.gather(std::array{!report_.empty(), !trace_.empty()})[0];
  settings.is_traced = is_traced;
  if (is_reported || is_traced) counters_.emplace();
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
  if (context.timeline() != nullptr) gather_trace(context, run);
  const std::span<std::uint64_t> values = totals.counters();
  run(allreduce(in_place, values, Op::sum));
  if (report_.empty()) return;
  write_report(totals, {ranks_, name(context.placement()), context.engine().transports(), is_verified_},
               report_);
}

void Reporter::finish_without_engine(MPI_Comm comm) {
  if (!counters_) return;
  Counters totals = own_totals();
  const std::span<std::uint64_t> values = totals.counters();
  LIBRARY(MPI_Allreduce)
  (MPI_IN_PLACE, values.data(), static_cast<int>(values.size()), MPI_UINT64_T, MPI_SUM, comm);
  if (!report_.empty()) write_report(totals, {ranks_, "none", "none", is_verified_}, report_);
}

void Reporter::gather_trace(core::Context& context, RunCall run) const {
  context.engine().collect_trace();
  auto [events, dropped] = context.timeline()->take();
  // Only the time of day means the same on all hosts.
  const Clock::duration shift =
      std::chrono::system_clock::now().time_since_epoch() - Clock::now().time_since_epoch();
  for (Timeline::Event& event : events) {
    event.begin += shift;
    event.end += shift;
  }

  const bool is_root = context.world().rank() == 0;
  const std::array<std::uint64_t, 2> own_counts{events.size(), dropped};
  std::vector<std::uint64_t> counts(is_root ? 2 * context.world().size() : 0);
  if (!run(gather(own_counts, counts, 0))) return;
  std::vector<Block> blocks;
  std::int64_t bytes = 0;
  for (std::size_t rank = 0; 2 * rank < counts.size(); ++rank) {
    blocks.emplace_back(bytes, static_cast<std::int64_t>(counts[2 * rank] * sizeof(Timeline::Event)));
    bytes += blocks.back().count;
  }
  std::vector<Timeline::Event> all(bytes / sizeof(Timeline::Event));
  if (run(gatherv(std::as_bytes(std::span(events)), std::as_writable_bytes(std::span(all)), blocks, 0)) &&
      is_root)
    write_trace_file(trace_, all, counts);
}

}  // namespace sidelane::mpi
