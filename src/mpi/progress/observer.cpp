#include "mpi/progress/observer.hpp"

#include <unistd.h>

#include <cstdlib>

namespace sidelane::mpi {

using core::Clock;

namespace {
thread_local int timed_calls = 0;
}  // namespace

Observer::Observer(std::unique_ptr<ProgressThread> thread, std::unique_ptr<Profiler> profiler,
                   bool allows_threads)
    : thread_(std::move(thread)), profiler_(std::move(profiler)), allows_threads_(allows_threads) {
  instance = this;
  if (!thread_) return;
  // A program may exit without MPI_Finalize, and the library's destructors then run. A forked child has no
  // thread.
  static const pid_t process = getpid();
  [[maybe_unused]] static const int registered = std::atexit([] {
    if (current() != nullptr && current()->thread_ && getpid() == process) current()->thread_->pause();
  });
}

Observer::~Observer() { instance = nullptr; }

void Observer::stop_progress() {
  if (!thread_ || std::exchange(is_stopped_, true)) return;
  thread_->stop();
  if (!profiler_) return;
  using Total = Profile::Total;
  Profile& profile = profiler_->profile();
  profile.add(Total::ranks_with_progress, 1U);
  profile.add(Total::progress_wake_ups, thread_->wake_ups());
  profile.add(Total::progress_cpu_ns, thread_->cpu_time());
}

void Observer::activate(Request& request, Clock::duration posting) {
  Profiler::Flight& flight = request.flight;
  if (std::exchange(request.is_active, true)) return;
  ++active_;
  flight.is_progressed = needs_progress(flight.transfer);
  if (flight.is_progressed) thread_->request_opened();
  if (must_pause_for(flight.transfer)) thread_->pause();
  if (!profiler_) return;
  flight.posted_at = profiler_->time_outside();
  flight.in_mpi = posting;
  flight.is_polled = false;
  if (flight.is_progressed) profiler_->profile().add(Profile::Total::progressed_requests, 1U);
}

void Observer::deactivate(Request& request) {
  request.is_active = false;
  --active_;
  if (request.flight.is_progressed) thread_->request_closed();
  if (must_pause_for(request.flight.transfer)) thread_->resume();
}

// Nobody can tell when a freed request ends. So it gets no more progress, and one with an operation of the
// program's keeps the thread paused.
void Observer::forget(MPI_Request request) {
  const std::lock_guard lock(mutex_);
  const auto found = requests_.find(request);
  if (found == requests_.end()) return;
  if (found->second.is_active && !must_pause_for(found->second.flight.transfer)) {
    deactivate(found->second);
    if (profiler_) profiler_->count_completed({&found->second.flight, 1});
  }
  requests_.erase(found);
  --known_;
}

void Observer::Call::enter() {
  if (is_timed()) is_nested_ = timed_calls++ > 0;
  if (observer_->thread_) observer_->thread_->pause();
}

void Observer::Call::leave() const {
  if (is_timed()) --timed_calls;
  if (observer_->thread_) observer_->thread_->resume();
}

Clock::duration Observer::Call::end() const {
  return is_timed() && !is_nested_ ? observer_->profiler_->end_call(Clock::now() - began_)
                                   : Clock::duration();
}

void Observer::Call::count_blocking(const Transfer& transfer, Clock::time_point ended) const {
  if (!is_nested_)
    observer_->profiler_->count_blocking(transfer, observer_->profiler_->end_call(ended - began_));
}

void Observer::Call::opened(MPI_Request request, const Transfer& transfer, Mode mode) const {
  if (!observer_->follows(transfer)) return;
  const Clock::duration posting = end();
  Request added{.flight = {.transfer = transfer}, .is_persistent = mode == Mode::persistent};
  if (is_timed()) added.flight.can_hide = observer_->profiler_->can_hide(transfer);
  const std::lock_guard lock(observer_->mutex_);
  Request& stored = observer_->requests_.emplace(request, added)->second;
  ++observer_->known_;
  if (!stored.is_persistent) observer_->activate(stored, posting);
}

void Observer::Call::started(std::span<const MPI_Request> requests) const {
  const Clock::duration posting = end();
  const std::lock_guard lock(observer_->mutex_);
  for (MPI_Request request : requests) {
    const auto found = observer_->requests_.find(request);
    if (found != observer_->requests_.end())
      observer_->activate(found->second, posting / std::ssize(requests));
  }
}

}  // namespace sidelane::mpi
