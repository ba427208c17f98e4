#include "engine/progress_driver.hpp"

#include <pthread.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/signals_blocked.hpp"
#include "bootstrap/cores.hpp"
#include "engine/program_load.hpp"
#include "engine/watchdog/watchdog.hpp"

namespace sidelane::core {
namespace {

using namespace std::chrono_literals;
constexpr auto relaxed = std::memory_order_relaxed;

constexpr std::uint64_t cheaper_than_handing_over = 32 * KiB;
constexpr std::uint64_t always_worth_a_wake_up = 4 * MiB;
constexpr Clock::duration away_for_long = 20us;
constexpr Clock::duration nap = 1ms;
constexpr Clock::duration time_to_return = 50us;  // setting a timer takes long in a virtual machine
constexpr Clock::duration naps_after_post = backoff::on_own_core.awake_for;
constexpr Clock::duration longest_busy_sleep = 50ms;
constexpr Clock::duration longest_idle_sleep = 500ms;

}  // namespace

// While a program thread is inside, the engine's thread keeps away. When the last one leaves, it takes over.
class ProgressDriver::DriverScope {
 public:
  explicit DriverScope(ProgressDriver& driver) : driver_(driver) { ++driver_.program_threads_; }
  DriverScope(const DriverScope&) = delete;
  ~DriverScope() {
    if (--driver_.program_threads_ == 0 && (driver_.busy_ || driver_.posted_ != nullptr)) {
      driver_.wake_thread(driver_.overlapping_.load(relaxed) || driver_.sleepers_ > 0);
    }
  }

 private:
  ProgressDriver& driver_;
};

ProgressDriver::ProgressDriver(const Bootstrap& bootstrap, std::unique_ptr<Engine> engine,
                               const EngineCores& cores)
    : engine_(std::move(engine)), traits_(engine_->traits()), supply_(cores.supply) {
  try {
    bootstrap.run_or_fail_all([&] {
      alarm_.emplace();
      timer_.emplace();
      const SignalsBlocked blocked;
      thread_ = std::thread([this, cores] { run_thread(cores.for_thread); });
    });
  } catch (...) {
    close();
    throw;
  }
}

// Under the lock. Whatever an engine throws fails its operations, on whichever thread it runs.
void ProgressDriver::guarded(const auto& work) {
  try {
    work();
  } catch (const std::exception&) {
    engine_->abort(engine_failure());
  }
  publish();
}

void ProgressDriver::close() {
  if (stopping_.exchange(true)) return;
  if (thread_.joinable()) {
    alarm_->ring();
    thread_.join();
  }
  const std::lock_guard lock(mutex_);
  start_posted();
  guarded([&] { engine_->close(Clock::now() + closing_time); });
}

void ProgressDriver::post(Operation& operation, Caller caller) {
  const std::uint64_t bytes = std::max(operation.send.size(), operation.receive.size());
  if (traits_.is_elsewhere) {
    // The descriptor leaves now, whatever becomes of this process.
    const std::lock_guard lock(mutex_);
    start_now(operation);
  } else if (operation.after != nullptr || stopping_.load(relaxed) ||
             (traits_.has_card && operation.persistent)) {
    // The client may free the predecessor as soon as we return, so the two are linked now. And a card needs
    // no thread.
    const DriverScope scope(*this);
    const std::lock_guard lock(mutex_);
    start_now(operation);
    if (operation.is_triggered && !busy_) return;
  } else if ((bytes <= cheaper_than_handing_over || caller == Caller::waits) && mutex_.try_lock()) {
    const std::lock_guard lock(mutex_, std::adopt_lock);
    start_now(operation);
  } else {
    operation.next_posted = posted_.load(relaxed);
    while (!posted_.compare_exchange_weak(operation.next_posted, &operation)) {
    }
  }
  if (caller == Caller::computes && (busy_ || posted_ != nullptr)) {
    wake_thread(overlapping_.load(relaxed) || bytes >= always_worth_a_wake_up);
  }
  has_posted_.store(true, relaxed);
  if (caller == Caller::computes && overlapping_.load(relaxed)) left_at_.store(Clock::now(), relaxed);
}

void ProgressDriver::start_now(Operation& operation) {
  guarded([&] { engine_->start(operation); });
}

void ProgressDriver::start_posted() {
  Operation* in_order = nullptr;
  for (Operation* next = posted_.exchange(nullptr); next != nullptr;) {
    Operation* operation = std::exchange(next, next->next_posted);
    operation->next_posted = std::exchange(in_order, operation);
  }
  while (in_order != nullptr) start_now(*std::exchange(in_order, in_order->next_posted));
}

void ProgressDriver::cancel(Operation& operation) {
  {
    const DriverScope scope(*this);
    const std::lock_guard lock(mutex_);
    start_posted();
    guarded([&] { engine_->cancel(operation); });
  }
  wait([&] { return !operation.pending(); }, {});
}

bool ProgressDriver::drive() {
  const bool has_posts = posted_.load(relaxed) != nullptr;
  if (has_posts) start_posted();
  try {
    if (!engine_->progress()) return has_posts;
  } catch (const std::exception&) {
    engine_->abort(engine_failure());
  }
  publish();
  return true;
}

void ProgressDriver::publish() {
  busy_.store(engine_->busy(), std::memory_order_release);
  if (!engine_->take_completions()) return;
  ++completions_;  // sequentially consistent, like sleepers_: either we see the sleeper or it sees the count
                   // change
  if (sleepers_ == 0) return;
  { const std::lock_guard lock(completion_mutex_); }
  completed_.notify_all();
}

void ProgressDriver::wake_thread(bool even_from_nap) {
  const ThreadState state = state_;
  if (state == ThreadState::running || (state == ThreadState::napping && !even_from_nap)) return;
  if (state_.exchange(ThreadState::running) == ThreadState::running) return;
  // Woken now, it would take the core before the program's call has returned.
  preempts_&& sleepers_ == 0 ? timer_->ring_after(time_to_return) : alarm_->ring();
}

// A program that waits right after posting gains nothing from a wake-up, and will likely do so again. We
// believe that until the engine's thread finds work left to it.
void ProgressDriver::note_return() {
  const Clock::time_point left_at = left_at_.load(relaxed);
  if (left_at == Clock::time_point()) return;
  left_at_.store({}, relaxed);
  overlapping_.store(Clock::now() - left_at > away_for_long, relaxed);
}

void ProgressDriver::poll() {
  note_return();
  std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return std::this_thread::yield();  // the holder may need this core
  const bool moved = drive();
  lock.unlock();
  // A sleeping thread's idea of what it waits for is now out of date.
  if (moved && busy_) wake_thread(false);
}

bool ProgressDriver::wait(FunctionRef<bool()> done, const WaitPolicy& policy) {
  note_return();
  return done() || drive_until(done, policy) || sleep_until(done, policy);
}

// Gives up after a while without progress, unless told never to sleep.
bool ProgressDriver::drive_until(FunctionRef<bool()> done, const WaitPolicy& policy) {
  const DriverScope scope(*this);
  const bool has_deadline = policy.deadline != Clock::time_point::max();
  const Backoff::Profile& with_a_core =
      traits_.polls_without_system_calls ? backoff::on_memory : backoff::on_system_calls;
  const Backoff::Profile& profile = supply_ == Supply::oversubscribed ? backoff::oversubscribed : with_a_core;
  for (Backoff backoff; !done();) {
    backoff.count_poll(policy);
    if (has_deadline && Clock::now() >= policy.deadline) return false;
    std::unique_lock lock(mutex_, std::try_to_lock);
    if (lock && drive()) {
      backoff.reset();
      continue;
    }
    lock = {};
    if (!backoff.stay_awake(profile, policy)) return false;
  }
  return true;
}

bool ProgressDriver::sleep_until(FunctionRef<bool()> done, const WaitPolicy& policy) {
  ++sleepers_;
  const auto leave = [](std::atomic<int>* count) { --*count; };
  const std::unique_ptr<std::atomic<int>, decltype(leave)> counted(&sleepers_);  // the callback may throw
  wake_thread(true);
  for (;;) {
    if (policy.when_idle) (*policy.when_idle)();
    const std::uint32_t seen = completions_;
    const bool is_done = done();
    const Clock::duration left = policy.deadline - Clock::now();
    if (is_done || left <= 0s) return is_done;
    std::unique_lock lock(completion_mutex_);
    completed_.wait_for(lock, std::min({left, policy.longest_sleep, longest_idle_sleep}),
                        [&] { return completions_ != seen; });
  }
}

Mapping ProgressDriver::allocate(std::size_t bytes) {
  const DriverScope scope(*this);
  const std::lock_guard lock(mutex_);
  Mapping memory = engine_->allocate(bytes);
  publish();
  return memory;
}

void ProgressDriver::forget(const Mapping& memory) {
  const DriverScope scope(*this);
  const std::lock_guard lock(mutex_);
  engine_->forget(memory);
}

void ProgressDriver::collect_trace() {
  const std::lock_guard lock(mutex_);
  engine_->collect_trace();
  publish();
}

void ProgressDriver::retire(Operation& operation) {
  if (!operation.persistent) return;
  const std::lock_guard lock(mutex_);
  engine_->retire(operation);
}

void ProgressDriver::run_thread(const std::optional<cpu_set_t>& cores) {
  pthread_setname_np(pthread_self(), "sidelane");
  preempts_ ? preempt_on_waking() : never_preempt();
  if (cores) pthread_setaffinity_np(pthread_self(), sizeof *cores, &*cores);
  while (!stopping_) {
    try {
      serve();
    } catch (const std::exception&) {
      const std::lock_guard lock(mutex_);
      engine_->abort(engine_failure());
      publish();
    }
  }
}

// Returns when it is due again.
Clock::time_point ProgressDriver::watch() {
  const std::lock_guard lock(mutex_);
  const Clock::time_point began = Clock::now();
  engine_->watch(began);
  scratch_.trim(began);
  publish();
  return next_watch_after(began);
}

// What the engine's thread has seen lately.
struct ProgressDriver::Activity {
  Backoff backoff;  // since anything has moved or been posted
  Clock::time_point last_post;
  ProgramLoad program;
};

void ProgressDriver::serve() {
  Activity seen;
  Clock::time_point next_watch;
  while (!stopping_) {
    const Clock::time_point now = Clock::now();
    if (now >= next_watch) next_watch = watch();
    if (has_posted_.load(relaxed) && has_posted_.exchange(false, relaxed)) {
      seen.last_post = now;
      seen.backoff.reset();
    }
    if (program_threads_ > 0) {
      rest(ThreadState::napping, nap, {});
      continue;
    }
    std::unique_lock lock(mutex_);
    const bool busy = engine_->busy() || posted_.load(relaxed) != nullptr;
    if (busy && sleepers_ == 0) overlapping_.store(true, relaxed);
    if (drive()) {
      seen.backoff.reset();
    } else {
      idle(seen, now, busy, std::move(lock));
    }
  }
}

// After a turn in which nothing has moved.
void ProgressDriver::idle(Activity& seen, Clock::time_point now, bool busy,
                          std::unique_lock<std::mutex> lock) {
  const Clock::duration since_post = now - seen.last_post;
  const Clock::duration quiet = seen.backoff.waited();
  const bool polls = supply_ == Supply::one_each && !traits_.is_elsewhere;
  // Each poll is then the program's loss, even if another of its threads waits for the result.
  const bool delays_program = busy && preempts_ && seen.program.is_computing(now);
  Backoff::Profile awake =
      polls ? backoff::on_own_core : backoff::lingering(busy && !delays_program ? traits_.linger : 0s);
  awake.yields |= supply_ == Supply::oversubscribed;
  if (delays_program && sleepers_ == 0 && quiet < longest_busy_sleep) {
    rest(ThreadState::napping, backoff::beside_program.nap_after(since_post), std::move(lock));
  } else if (engine_->needs_polling() && (busy || sleepers_ > 0)) {
    rest(ThreadState::napping, backoff::unsignalled.nap_after(quiet), std::move(lock));
  } else if (quiet < awake.awake_for) {
    lock.unlock();
    seen.backoff.stay_awake(awake);
  } else if (!busy && since_post < naps_after_post) {
    rest(ThreadState::napping, nap, std::move(lock));
  } else {
    rest(ThreadState::sleeping, busy ? longest_busy_sleep : longest_idle_sleep, std::move(lock));
  }
}

void ProgressDriver::rest(ThreadState state, Clock::duration limit, std::unique_lock<std::mutex> lock) {
  sleeper_.add(*alarm_, false);
  sleeper_.add(*timer_, false);
  if (state == ThreadState::sleeping) engine_->prepare_to_sleep(sleeper_);
  // A program thread changes posted_ or program_threads_ and then reads state_; we do the reverse, so one of
  // us notices.
  state_ = state;
  const bool is_wanted = lock ? posted_ != nullptr : program_threads_ == 0;
  if (lock) lock.unlock();
  sleeper_.sleep(is_wanted ? 0s : limit);
  state_ = ThreadState::running;
}

}  // namespace sidelane::core
