#include "api/meter.hpp"

#include "api/unreported_tag.hpp"
#include "telemetry/report.hpp"
#include "telemetry/trace_file.hpp"

namespace sidelane::core {
namespace {

// Brings all ranks' timelines to rank 0, which writes them.
void gather_trace(Context& context, Meter::RunCall run, const std::string& file) {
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
    mpi::write_trace_file(file, all, counts);
}

}  // namespace

Meter::Meter(const Bootstrap& bootstrap, const Configuration& settings)
    : report_file_(bootstrap.rank() == 0 ? settings.report : ""),
      trace_file_(settings.trace),
      ranks_(bootstrap.size()),
      is_on_(settings.is_reported || settings.is_traced) {}

void Meter::count_passed(Collective collective, CallForm form, Reason reason, Clock::time_point from,
                         Clock::time_point to) {
  counters_.add(collective, reason, 1U);
  if (form == CallForm::blocking) counters_.add(collective, Measure::blocking_ns, to - from);
  if (timeline_ != nullptr) timeline_->add({from, to, 0, 0, -1, Timeline::Kind::library, collective});
}

void Meter::count_post(const Operation& call, Times& times, Clock::time_point since) {
  if (!is_on_ || (traits(call.shape.collective).is_message() && call.tag == unreported_tag)) return;
  const std::lock_guard lock(mutex_);
  times = {true, since, Clock::now()};
  count_call(call, times.hidden_since - since);
  trace(call, Timeline::Kind::post, since, times.hidden_since);
}

void Meter::count_wait(const Operation& call, Times& times, const Wait& wait) {
  if (!is_on_) return;
  if (const std::lock_guard lock(mutex_); times.is_open) {
    const Clock::duration share = (wait.to - wait.from) / wait.requests;
    counters_.add(call.shape.collective, Measure::exposed_ns, share);
    times.waited += share;
    times.hidden_since +=
        (call.pending() ? wait.to : std::clamp(call.finished_at, wait.from, wait.to)) - wait.from;
    if (wait.is_traced) trace(call, Timeline::Kind::wait, wait.from, wait.to);
  }
  count_end(call, times);
}

// A wait is "at once" if the program was elsewhere for under a tenth of the time in flight.
void Meter::count_end(const Operation& call, Times& times) {
  if (!is_on_) return;
  const std::lock_guard lock(mutex_);
  if (call.pending() || !std::exchange(times.is_open, false)) return;
  if (call.is_triggered && !call.error) counters_.add(call.shape.collective, Measure::triggered, 1U);
  const Clock::duration hidden = call.finished_at - times.hidden_since;
  counters_.add(call.shape.collective, Measure::hidden_ns, hidden);
  if (10 * hidden < call.finished_at - times.began)
    counters_.add(call.shape.collective, Measure::waited_at_once_ns, times.waited);
  trace(call, Timeline::Kind::operation, times.began, call.finished_at);
}

void Meter::finish(Context* context, RunCall run) {
  if (is_finished_.exchange(true)) return;
  using JobMeasure = mpi::Counters::JobMeasure;
  mpi::Counters totals = counters_;
  const Clock::duration run_time = Clock::now() - started_at_;
  totals.add(JobMeasure::run_ns, run_time);
  mpi::JobFacts job{ranks_, "none", "none", is_verified_};
  if (context != nullptr) {
    if (!context->engine().has_own_core()) totals.add(JobMeasure::ranks_sharing_a_core, 1U);
    if (context->timeline() != nullptr) gather_trace(*context, run, trace_file_);
    job.engine = name(context->placement());
    job.transports = context->engine().transports();
  }
  run(allreduce(in_place, totals.counters(), Op::sum));
  std::unique_ptr<mpi::JobProfile> all;
  if (profile_) {
    constexpr auto outside = mpi::Profile::Total::outside_ns;
    const std::chrono::duration<double> in_mpi(profile_->mpi_seconds());
    profile_->add(outside, std::chrono::duration_cast<Clock::duration>(run_time - in_mpi));
    all = std::make_unique<mpi::JobProfile>(
        mpi::JobProfile{ranks_, *profile_, *profile_, profile_->get(outside)});
    run(allreduce(in_place, all->sum.counters(), Op::sum));
    run(allreduce(in_place, all->least.counters(), Op::min));
    run(allreduce(in_place, std::span(&all->most_outside_ns, 1), Op::max));
    job.profile = all.get();
  }
  if (!report_file_.empty()) mpi::write_report(totals, job, report_file_);
}

}  // namespace sidelane::core
