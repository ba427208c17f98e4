#include "mpi/progress/waiter.hpp"

#include "api/native_call.hpp"
#include "base/processor_time.hpp"
#include "mpi/progress/observer.hpp"

namespace sidelane::mpi {

using core::Clock;

void Waiter::count_wait(Requests requests, Clock::time_point since, bool is_traced) const {
  if (!meter_.is_on()) return;
  core::Meter::Wait wait{since, Clock::now(), static_cast<int>(requests.size()), is_traced};
  for (OffloadedRequest* request : requests) {
    request->count_wait(wait);
    wait.is_traced = false;
  }
}

void Waiter::poll(Requests requests) {
  const Clock::time_point since = meter_.now();
  context_.engine().poll();
  library_();
  count_wait(requests, since, false);
}

// A daemon may need this core, and a yield does not reach another scheduling group. But a nap delays the
// library's answers, so it is taken only once spinning has shown that something else wants the core. Finding
// that out costs the daemon up to a time slice, so the answer is kept, and for longer each time it is the
// same.
void Waiter::wait_beside_daemon(core::FunctionRef<bool()> done) {
  using namespace std::chrono_literals;
  // Asking the daemon is a system call, which would take most of the time if the two were polled in turn.
  const auto poll_for_a_while = [this] {
    const Clock::time_point end = Clock::now() + 3us;
    do library_();
    while (Clock::now() < end);
  };
  Clock::time_point until;
  const auto is_over = [&] { return done() || Clock::now() >= until; };
  while (!done()) {
    const Clock::time_point began = Clock::now();
    if (until = naps_until_; began < until && Observer::if_watching() == nullptr) {
      context_.engine().sleep_until(is_over, napping_policy());
      continue;
    }
    const Clock::duration used = core::processor_time();
    until = began + 1ms;
    context_.engine().wait(is_over, {.longest_sleep = {}, .when_idle = poll_for_a_while});
    const Clock::time_point now = Clock::now();
    const bool has_lost_core = now - began - (core::processor_time() - used) > 300us;
    const Clock::duration naps = last_naps_;
    last_naps_ = has_lost_core ? std::min<Clock::duration>(4 * naps + 10ms, 250ms) : naps * 3 / 4;
    if (has_lost_core) naps_until_ = now + last_naps_.load();
  }
}

void Waiter::wait(Requests requests, core::FunctionRef<bool()> done) {
  const Clock::time_point since = meter_.now();
  if (is_in_process(context_.placement())) {
    context_.engine().wait(done, policy_);
  } else {
    wait_beside_daemon(done);
  }
  count_wait(requests, since, true);
}

bool Waiter::run_final(const Call& call) { return run_own(call, napping_policy()); }

bool Waiter::end_polling() { return !has_failed_ && run_own(barrier(), {}); }

bool Waiter::run_own(const Call& call, const core::WaitPolicy& policy) {
  core::Operation own;
  core::describe_native(call, context_.world(), own);
  context_.skip(context_.world());  // a peer that waits for another call of this rank's then knows
  own.take(final_calls_.next());
  own.may_wait_forever = true;  // a rank may have work left
  context_.post(own, core::ProgressDriver::Caller::waits);
  const auto done = [&] { return !own.pending(); };
  context_.engine().wait(done, policy);
  has_failed_ |= own.error.has_value();
  if (own.error && !own.is_error_reported) core::say(fmt::format("MPI_Finalize: {}", own.error->what()));
  return !own.error;
}

}  // namespace sidelane::mpi
