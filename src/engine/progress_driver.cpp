#include "engine/progress_driver.hpp"

#include <pthread.h>

#include <csignal>

#include "base/error.hpp"
#include "bootstrap/cores.hpp"
#include "engine/watchdog/watchdog.hpp"

namespace sidelane::core {
namespace {

using namespace std::chrono_literals;
constexpr auto relaxed = std::memory_order_relaxed;

constexpr std::uint64_t cheaper_than_handing_over = 32 * KiB;
constexpr std::uint64_t always_worth_a_wake_up = 4 * MiB;
constexpr Clock::duration away_for_long = 20us;
constexpr int spins_before_yielding = 256;
constexpr Clock::duration waiter_spins_for = 2ms;
constexpr Clock::duration nap = 1ms;
constexpr Clock::duration naps_after_post = 50ms;
constexpr Clock::duration longest_busy_sleep = 50ms;
constexpr Clock::duration longest_idle_sleep = 500ms;

// A new thread inherits the mask. The program's signals must go to the program's threads.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t most;
    sigfillset(&most);
    for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE}) sigdelset(&most, fault);
    pthread_sigmask(SIG_SETMASK, &most, &saved_);
  }
  SignalsBlocked(const SignalsBlocked&) = delete;
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &saved_, nullptr); }

 private:
  sigset_t saved_{};
};

}  // namespace

// While a program thread visits, the engine's thread keeps away. When the last one leaves, it takes over.
class Placement::Visit {
 public:
  explicit Visit(Placement& placement) : placement_(placement) { ++placement_.visitors_; }
  Visit(const Visit&) = delete;
  ~Visit() {
    if (--placement_.visitors_ == 0 && (placement_.busy_ || placement_.posted_ != nullptr)) {
      placement_.wake_thread(placement_.overlapping_.load(relaxed) || placement_.sleepers_ > 0);
    }
  }

 private:
  Placement& placement_;
};

Placement::Placement(const Bootstrap& bootstrap, std::unique_ptr<Engine> engine,
                     const std::optional<cpu_set_t>& cores, bool has_own_core)
    : engine_(std::move(engine)), habits_(engine_->habits()), has_own_core_(has_own_core) {
  try {
    bootstrap.together([&] {
      alarm_.emplace();
      const SignalsBlocked blocked;
      thread_ = std::thread([this, cores] { run_thread(cores); });
    });
  } catch (...) {
    close();
    throw;
  }
}

void Placement::close() {
  if (stopping_.exchange(true)) return;
  if (thread_.joinable()) {
    alarm_->ring();
    thread_.join();
  }
  const std::lock_guard lock(mutex_);
  start_posted();
  engine_->close(Clock::now() + closing_time);
  publish();
}

void Placement::post(Operation& operation, Caller caller) {
  const std::uint64_t bytes = std::max(operation.send.size(), operation.receive.size());
  if (habits_.is_elsewhere) {
    // The descriptor leaves now, whatever becomes of this process.
    const std::lock_guard lock(mutex_);
    start_now(operation);
  } else if (operation.after != nullptr || stopping_.load(relaxed)) {
    // The client may free the predecessor as soon as we return, so the two are linked now.
    const Visit visit(*this);
    const std::lock_guard lock(mutex_);
    start_now(operation);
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

void Placement::start_now(Operation& operation) {
  engine_->start(operation);
  publish();
}

void Placement::start_posted() {
  Operation* in_order = nullptr;
  for (Operation* next = posted_.exchange(nullptr); next != nullptr;) {
    Operation* operation = std::exchange(next, next->next_posted);
    operation->next_posted = std::exchange(in_order, operation);
  }
  while (in_order != nullptr) start_now(*std::exchange(in_order, in_order->next_posted));
}

void Placement::cancel(Operation& operation) {
  {
    const Visit visit(*this);
    const std::lock_guard lock(mutex_);
    start_posted();
    engine_->cancel(operation);
    publish();
  }
  wait([&] { return !operation.pending(); }, {});
}

bool Placement::drive() {
  const bool has_posts = posted_.load(relaxed) != nullptr;
  if (has_posts) start_posted();
  if (!engine_->progress()) return has_posts;
  publish();
  return true;
}

void Placement::publish() {
  busy_.store(engine_->busy(), std::memory_order_release);
  if (!engine_->take_news()) return;
  ++news_;  // sequentially consistent, like sleepers_: either we see the sleeper or it sees the news
  if (sleepers_ == 0) return;
  { const std::lock_guard lock(news_mutex_); }
  news_changed_.notify_all();
}

void Placement::wake_thread(bool even_from_nap) {
  const ThreadState state = state_;
  if (state == ThreadState::running || (state == ThreadState::napping && !even_from_nap)) return;
  if (state_.exchange(ThreadState::running) != ThreadState::running) alarm_->ring();
}

// A program that waits right after posting gains nothing from a wake-up, and will likely do so again. We
// believe that until the engine's thread finds work left to it.
void Placement::note_return() {
  const Clock::time_point left_at = left_at_.load(relaxed);
  if (left_at == Clock::time_point()) return;
  left_at_.store({}, relaxed);
  overlapping_.store(Clock::now() - left_at > away_for_long, relaxed);
}

void Placement::poll() {
  note_return();
  std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return std::this_thread::yield();  // the holder may need this core
  const bool moved = drive();
  lock.unlock();
  // A sleeping thread's idea of what it waits for is now out of date.
  if (moved && busy_) wake_thread(false);
}

bool Placement::wait(FunctionRef<bool()> done, const Patience& patience) {
  note_return();
  return done() || drive_until(done, patience) || sleep_until(done, patience);
}

// Gives up after a while without progress, unless told never to sleep.
bool Placement::drive_until(FunctionRef<bool()> done, const Patience& patience) {
  const Visit visit(*this);
  const bool has_deadline = patience.deadline != Clock::time_point::max();
  const int spins = habits_.polls_without_system_calls ? spins_before_yielding : 4;
  Clock::time_point give_up;
  for (int idle = 0; !done();) {
    if (has_deadline && Clock::now() >= patience.deadline) return false;
    if (std::unique_lock lock(mutex_, std::try_to_lock); lock && drive()) {
      idle = 0;
    } else if (idle < spins) {
      if (++idle == spins) give_up = Clock::now() + waiter_spins_for;
    } else if (patience.longest_sleep > 0s && Clock::now() > give_up) {
      return false;
    } else {
      if (patience.when_idle) (*patience.when_idle)();
      std::this_thread::yield();  // ranks may outnumber cores
    }
  }
  return true;
}

bool Placement::sleep_until(FunctionRef<bool()> done, const Patience& patience) {
  ++sleepers_;
  wake_thread(true);
  bool is_done = false;
  for (;;) {
    if (patience.when_idle) (*patience.when_idle)();
    const std::uint32_t seen = news_;
    is_done = done();
    const Clock::duration left = patience.deadline - Clock::now();
    if (is_done || left <= 0s) break;
    std::unique_lock lock(news_mutex_);
    news_changed_.wait_for(lock, std::min({left, patience.longest_sleep, longest_idle_sleep}),
                           [&] { return news_ != seen; });
  }
  --sleepers_;
  return is_done;
}

Mapping Placement::allocate(std::size_t bytes) {
  const Visit visit(*this);
  const std::lock_guard lock(mutex_);
  Mapping memory = engine_->allocate(bytes);
  publish();
  return memory;
}

void Placement::forget(const Mapping& memory) {
  const Visit visit(*this);
  const std::lock_guard lock(mutex_);
  engine_->forget(memory);
}

void Placement::collect_trace() {
  const std::lock_guard lock(mutex_);
  engine_->collect_trace();
  publish();
}

void Placement::retire(Operation& operation) {
  if (!operation.persistent || !habits_.is_elsewhere) return;
  const std::lock_guard lock(mutex_);
  engine_->retire(operation);
}

void Placement::run_thread(const std::optional<cpu_set_t>& cores) {
  pthread_setname_np(pthread_self(), "sidelane");
  never_preempt();
  if (cores) pthread_setaffinity_np(pthread_self(), sizeof *cores, &*cores);

  Clock::time_point last_progress = Clock::now();
  Clock::time_point last_post;
  Clock::time_point next_watch;
  while (!stopping_) {
    const Clock::time_point now = Clock::now();
    if (now >= next_watch) {
      const std::lock_guard lock(mutex_);
      const Clock::time_point began = Clock::now();
      engine_->watch(began);
      next_watch = next_watch_after(began);
      publish();
    }
    if (has_posted_.exchange(false, relaxed)) last_post = now;
    if (visitors_ > 0) {
      rest(ThreadState::napping, nap, {});
      continue;
    }
    std::unique_lock lock(mutex_);
    const bool busy = engine_->busy() || posted_.load(relaxed) != nullptr;
    if (busy && sleepers_ == 0) overlapping_.store(true, relaxed);
    if (drive()) {
      last_progress = Clock::now();
    } else if (!busy && now - last_post < naps_after_post) {
      rest(ThreadState::napping, nap, std::move(lock));
    } else if (!busy || now - last_progress >= habits_.linger) {
      rest(ThreadState::sleeping, busy ? longest_busy_sleep : longest_idle_sleep, std::move(lock));
    }
  }
}

void Placement::rest(ThreadState state, Clock::duration limit, std::unique_lock<std::mutex> lock) {
  sleeper_.add(*alarm_, false);
  if (state == ThreadState::sleeping) engine_->prepare_to_sleep(sleeper_);
  // A program thread changes posted_ or visitors_ and then reads state_; we do the reverse, so one of us
  // notices.
  state_ = state;
  const bool is_wanted = lock ? posted_ != nullptr : visitors_ == 0;
  if (lock) lock.unlock();
  sleeper_.sleep(is_wanted ? 0s : limit);
  state_ = ThreadState::running;
}

}  // namespace sidelane::core
