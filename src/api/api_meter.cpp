// The C API's report and timeline.
#include "api/gather_trace.hpp"
#include "api/handles.hpp"
#include "api/last_error.hpp"
#include "telemetry/report.hpp"

namespace sidelane::core {
namespace {

using Measure = mpi::Counters::Measure;

std::uint64_t bytes_of(const Operation& operation) {
  return std::max(operation.send.size(), operation.receive.size());
}

}  // namespace

void Meter::trace(const Operation& operation, Timeline::Kind kind, Clock::time_point from,
                  Clock::time_point to) {
  if (timeline_ != nullptr)
    timeline_->add(
        {from, to, operation.sequence.number, bytes_of(operation), -1, kind, operation.shape.collective});
}

void Meter::count_call(const Operation& operation, Clock::duration exposed) {
  counters_.add(operation.shape.collective, Measure::calls, 1);
  counters_.add(operation.shape.collective, Measure::bytes, bytes_of(operation));
  counters_.add(operation.shape.collective, Measure::exposed_ns, exposed);
}

void Meter::count_run(const Operation& operation, Clock::time_point since) {
  const Clock::time_point now = Clock::now();
  const std::lock_guard lock(mutex_);
  count_call(operation, now - since);
  counters_.add(operation.shape.collective, Measure::blocking_ns, now - since);
  trace(operation, Timeline::Kind::wait, since, now);
  trace(operation, Timeline::Kind::operation, since, now);
}

void Meter::count_post(const Operation& operation, Times& times, Clock::time_point since) {
  const std::lock_guard lock(mutex_);
  times = {true, since, Clock::now()};
  count_call(operation, times.hidden_since - since);
  trace(operation, Timeline::Kind::post, since, times.hidden_since);
}

void Meter::count_wait(const Operation& operation, Times& times, Clock::time_point since, bool is_traced) {
  const Clock::time_point now = Clock::now();
  if (const std::lock_guard lock(mutex_); times.is_open) {
    counters_.add(operation.shape.collective, Measure::exposed_ns, now - since);
    times.waited += now - since;
    times.hidden_since +=
        std::max(since, operation.pending() ? now : std::min(now, operation.finished_at)) - since;
    if (is_traced) trace(operation, Timeline::Kind::wait, since, now);
  }
  count_end(operation, times);
}

// A wait is "at once" if the program was elsewhere for under a tenth of the time in flight.
void Meter::count_end(const Operation& operation, Times& times) {
  const std::lock_guard lock(mutex_);
  if (operation.pending() || !std::exchange(times.is_open, false)) return;
  const Clock::duration hidden = operation.finished_at - times.hidden_since;
  counters_.add(operation.shape.collective, Measure::hidden_ns, hidden);
  if (10 * hidden < operation.finished_at - times.began)
    counters_.add(operation.shape.collective, Measure::waited_at_once_ns, times.waited);
  trace(operation, Timeline::Kind::operation, times.began, operation.finished_at);
}

std::optional<mpi::Counters> Meter::take_totals() {
  const std::lock_guard lock(mutex_);
  if (std::exchange(is_taken_, true)) return std::nullopt;
  counters_.add(mpi::Counters::JobMeasure::run_ns,
                std::chrono::nanoseconds(Clock::now() - started_at_).count());
  return counters_;
}

}  // namespace sidelane::core

sidelane_status sidelane_context_report(sidelane_context* context) {
  using namespace sidelane;
  return core::guarded([&] {
    sidelane_team& world = core::required(context, "context").world;
    core::SharedContext& shared = *world.context;
    std::optional<mpi::Counters> totals = shared.meter ? shared.meter->take_totals() : std::nullopt;
    if (!totals) return SIDELANE_OK;
    const auto run = [&](const Call& call) {
      if (const sidelane_status status = sidelane_run(&world, &call); status != SIDELANE_OK)
        throw Error(status, core::last_error());
      return true;
    };
    if (!shared.engine().has_own_core()) totals->add(mpi::Counters::JobMeasure::ranks_sharing_a_core, 1);
    if (shared.timeline() != nullptr) core::gather_trace(shared, run, shared.meter->trace_file);
    const std::span<std::uint64_t> values = totals->counters();
    run(allreduce(in_place, values, Op::sum));
    if (shared.meter->report_file.empty()) return SIDELANE_OK;
    const mpi::JobFacts job{world.team.size(), name(shared.placement()), shared.engine().transports(), false};
    mpi::write_report(*totals, job, shared.meter->report_file);
    return SIDELANE_OK;
  });
}
