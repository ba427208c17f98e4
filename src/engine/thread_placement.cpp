#include "engine/thread_placement.hpp"

#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>

#include <csignal>

#include "base/error.hpp"
#include "engine/cores.hpp"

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
constexpr Clock::duration ring_linger = 20us;  // a peer on this host answers sooner than a sleep would end
constexpr Clock::duration probe_interval = 1s;
constexpr Clock::duration longest_busy_sleep = 50ms;
constexpr Clock::duration longest_idle_sleep = 500ms;
constexpr Clock::duration closing_time = 3s;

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
class ThreadPlacement::Visit {
 public:
  explicit Visit(ThreadPlacement& placement) : placement_(placement) { ++placement_.visitors_; }
  Visit(const Visit&) = delete;
  ~Visit() {
    if (--placement_.visitors_ == 0 && (placement_.busy_ || placement_.posted_ != nullptr)) {
      placement_.wake_thread(placement_.overlapping_.load(relaxed) || placement_.sleepers_ > 0);
    }
  }

 private:
  ThreadPlacement& placement_;
};

ThreadPlacement::ThreadPlacement(const Bootstrap& bootstrap, const Settings& settings, Selection selection)
    : network_(bootstrap, settings), executor_(network_, memory_, std::move(selection)) {
  std::optional<cpu_set_t> cores = engine_cores(bootstrap, network_.host_of());
  if (settings.cores == CoreChoice::inherit) cores.reset();
  try {
    bootstrap.together([&] {
      wake_ = FileDescriptor(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd");
      const SignalsBlocked blocked;
      thread_ = std::thread([this, cores] { run_thread(cores); });
    });
  } catch (...) {
    close();
    throw;
  }
}

void ThreadPlacement::close() {
  if (stopping_.exchange(true)) return;
  if (thread_.joinable()) {
    eventfd_write(wake_.get(), 1);
    thread_.join();
  }
  const std::lock_guard lock(mutex_);
  start_posted();
  executor_.close(Clock::now() + closing_time);
  closed_ = true;
  publish();
}

void ThreadPlacement::post(Operation& operation, Caller caller) {
  const std::uint64_t bytes = std::max(operation.send.size(), operation.receive.size());
  if (operation.after != nullptr || stopping_.load(relaxed)) {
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

void ThreadPlacement::start_now(Operation& operation) {
  closed_ ? executor_.cancel(operation) : executor_.start(operation);
  publish();
}

void ThreadPlacement::start_posted() {
  Operation* in_order = nullptr;
  for (Operation* next = posted_.exchange(nullptr); next != nullptr;) {
    Operation* operation = std::exchange(next, next->next_posted);
    operation->next_posted = std::exchange(in_order, operation);
  }
  while (in_order != nullptr) start_now(*std::exchange(in_order, in_order->next_posted));
}

void ThreadPlacement::cancel(Operation& operation) {
  {
    const Visit visit(*this);
    const std::lock_guard lock(mutex_);
    start_posted();
    executor_.cancel(operation);
    publish();
  }
  wait([&] { return !operation.pending(); }, {});
}

bool ThreadPlacement::drive() {
  const bool has_posts = posted_.load(relaxed) != nullptr;
  if (has_posts) start_posted();
  if (closed_ || !executor_.progress()) return has_posts;
  publish();
  return true;
}

void ThreadPlacement::publish() {
  busy_.store(!closed_ && executor_.busy(), std::memory_order_release);
  if (!executor_.take_news()) return;
  ++news_;  // sequentially consistent, like sleepers_: either we see the sleeper or it sees the news
  if (sleepers_ == 0) return;
  { const std::lock_guard lock(news_mutex_); }
  news_changed_.notify_all();
}

void ThreadPlacement::wake_thread(bool even_from_nap) {
  const ThreadState state = state_;
  if (state == ThreadState::running || (state == ThreadState::napping && !even_from_nap)) return;
  if (state_.exchange(ThreadState::running) != ThreadState::running) eventfd_write(wake_.get(), 1);
}

// A program that waits right after posting gains nothing from a wake-up, and will likely do so again. We
// believe that until the engine's thread finds work left to it.
void ThreadPlacement::note_return() {
  const Clock::time_point left_at = left_at_.load(relaxed);
  if (left_at == Clock::time_point()) return;
  left_at_.store({}, relaxed);
  overlapping_.store(Clock::now() - left_at > away_for_long, relaxed);
}

void ThreadPlacement::poll() {
  note_return();
  std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return std::this_thread::yield();  // the holder may need this core
  const bool moved = drive();
  lock.unlock();
  // A sleeping thread's idea of what it waits for is now out of date.
  if (moved && busy_) wake_thread(false);
}

bool ThreadPlacement::wait(FunctionRef<bool()> done, const Patience& patience) {
  note_return();
  return done() || drive_until(done, patience) || sleep_until(done, patience);
}

// Gives up after a while without progress, unless told never to sleep.
bool ThreadPlacement::drive_until(FunctionRef<bool()> done, const Patience& patience) {
  const Visit visit(*this);
  const bool has_deadline = patience.deadline != Clock::time_point::max();
  const int spins =
      network_.transports().size() == 1 && network_.has_shared_memory() ? spins_before_yielding : 4;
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

bool ThreadPlacement::sleep_until(FunctionRef<bool()> done, const Patience& patience) {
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

Mapping ThreadPlacement::allocate(std::size_t bytes) {
  const Visit visit(*this);
  const std::lock_guard lock(mutex_);
  return network_.allocate(bytes);
}

void ThreadPlacement::forget(const Mapping& memory) {
  const Visit visit(*this);
  const std::lock_guard lock(mutex_);
  network_.forget(memory);
}

void ThreadPlacement::run_thread(const std::optional<cpu_set_t>& cores) {
  pthread_setname_np(pthread_self(), "sidelane");
  // A batch thread does not preempt the thread that wakes it, which would stall the posting call.
  const sched_param no_priority{};
  pthread_setschedparam(pthread_self(), SCHED_BATCH, &no_priority);
  if (cores) pthread_setaffinity_np(pthread_self(), sizeof *cores, &*cores);

  const Clock::duration linger = network_.has_shared_memory() ? ring_linger : 0s;
  Clock::time_point last_progress = Clock::now();
  Clock::time_point last_post;
  Clock::time_point next_probe = last_progress + probe_interval;
  while (!stopping_) {
    const Clock::time_point now = Clock::now();
    if (now > next_probe) {
      next_probe = now + probe_interval;
      const std::lock_guard lock(mutex_);
      executor_.probe_peers();
    }
    if (has_posted_.exchange(false, relaxed)) last_post = now;
    if (visitors_ > 0) {
      rest(ThreadState::napping, nap, {});
      continue;
    }
    std::unique_lock lock(mutex_);
    const bool busy = executor_.busy() || posted_.load(relaxed) != nullptr;
    if (busy && sleepers_ == 0) overlapping_.store(true, relaxed);
    if (drive()) {
      last_progress = Clock::now();
    } else if (!busy && now - last_post < naps_after_post) {
      rest(ThreadState::napping, nap, std::move(lock));
    } else if (!busy || now - last_progress >= linger) {
      rest(ThreadState::sleeping, busy ? longest_busy_sleep : longest_idle_sleep, std::move(lock));
    }
  }
}

void ThreadPlacement::rest(ThreadState state, Clock::duration limit, std::unique_lock<std::mutex> lock) {
  std::array<pollfd, 3> descriptors{{{wake_.get(), POLLIN, 0}}};
  std::size_t count = 1;
  if (state == ThreadState::sleeping) {
    for (Transport* transport : network_.transports()) {
      limit = std::min(limit, transport->prepare_to_sleep(executor_.busy()));
      descriptors.at(count++) = {transport->wait_descriptor(), POLLIN, 0};
    }
  }
  // A program thread changes posted_ or visitors_ and then reads state_; we do the reverse, so one of us
  // notices.
  state_ = state;
  const bool is_wanted = lock ? posted_ != nullptr : visitors_ == 0;
  if (lock) lock.unlock();
  if (!is_wanted && limit > 0s) {
    const timespec timeout{limit / 1s, (limit % 1s) / 1ns};
    ppoll(descriptors.data(), count, &timeout, nullptr);
  }
  state_ = ThreadState::running;

  eventfd_t ignored = 0;
  if (descriptors[0].revents != 0) eventfd_read(wake_.get(), &ignored);
  for (std::size_t i = 1; i < count; ++i)
    network_.transports()[i - 1]->wake_up(descriptors.at(i).revents != 0);
}

}  // namespace sidelane::core
