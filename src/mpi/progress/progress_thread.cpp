#include "mpi/progress/progress_thread.hpp"

#include <sys/timerfd.h>
#include <unistd.h>

#include <ctime>

#include "base/processor_time.hpp"
#include "base/signals_blocked.hpp"
#include "bootstrap/cores.hpp"

namespace sidelane::mpi {
namespace {

using namespace std::chrono_literals;
using core::Clock;

// A wake-up costs the program tens of microseconds, so naps are short only while a rendezvous may be under
// way, or a fast network fills the library's buffers.
constexpr Clock::duration shortest_nap = 300us;
constexpr Clock::duration usual_nap = 2ms;
constexpr Clock::duration longest_first_nap = 4ms;
constexpr Clock::duration longest_nap = 20ms;
constexpr int quiet_time_per_nap = 8;
constexpr int own_core_speed_up = 10;  // of the first nap, as a wake-up then disturbs nobody

// MPI does not say whether a call has moved data, but one that has takes longer.
constexpr Clock::duration busy_poll = 10us;
constexpr Clock::duration busy_wake_up = 30us;
constexpr int idle_polls_per_wake_up = 3;
constexpr Clock::duration longest_idle_polling = 100ms;

constexpr Clock::duration time_before_poll_is_stuck = 1s;

thread_local bool is_progress_thread = false;

}  // namespace

ProgressThread::ProgressThread(MPI_Comm own_comm, const Cores& cores)
    : own_comm_(own_comm),
      cores_(cores),
      timer_(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC), "create the progress thread's timer"),
      first_nap_(shortest_nap) {
  LIBRARY(MPI_Iprobe);  // the first look-up takes the loader's lock
  const core::SignalsBlocked blocked;
  thread_ = std::thread([this] { run(); });
}

void ProgressThread::stop() {
  if (!thread_.joinable()) return;
  is_stopping_ = true;
  set_timer(1ns);
  thread_.join();
}

// A poll may itself be waiting: for a lock of the library's, which we hold if we come from a callback.
void ProgressThread::wait_for_poll() {
  const std::uint64_t current = polls_.load();
  if (current % 2 == 0 || is_progress_thread || stuck_poll_.load() == current) return;
  const Clock::time_point began = Clock::now();
  while (polls_.load() == current) {
    const Clock::duration waited = Clock::now() - began;
    if (waited > time_before_poll_is_stuck) return stuck_poll_.store(current);
    if (!cores_.is_own || waited > busy_poll) std::this_thread::yield();
  }
}

void ProgressThread::note_return() {
  const Clock::time_point opened = opened_at_.load(std::memory_order_relaxed);
  if (opened == Clock::time_point()) return;
  opened_at_.store({}, std::memory_order_relaxed);
  if (Clock::now() - opened > shortest_nap) first_nap_ = shortest_nap;
}

void ProgressThread::wake_soon() {
  State state = state_.load();
  const bool is_due = state == State::parked || (state == State::backing_off && has_new_request_);
  if (is_due && state_.compare_exchange_strong(state, State::active))
    set_timer(first_nap_.load() / (cores_.is_own ? own_core_speed_up : 1));
}

void ProgressThread::set_timer(Clock::duration time) const {
  const itimerspec once{{}, {0, std::chrono::nanoseconds(time).count()}};
  timerfd_settime(timer_.get(), 0, &once, nullptr);
}

void ProgressThread::run() {
  is_progress_thread = true;
  core::preempt_on_waking();
  pthread_setname_np(pthread_self(), "sidelane-mpi");
  if (cores_.allowed) pthread_setaffinity_np(pthread_self(), sizeof *cores_.allowed, &*cores_.allowed);
  while (!is_stopping_) {
    std::uint64_t expirations = 0;
    if (read(timer_.get(), &expirations, sizeof expirations) < 0 || is_stopping_) continue;
    state_ = State::active;
    ++wake_ups_;
    if (has_new_request_.exchange(false)) {
      nap_ = shortest_nap;
      last_traffic_ = Clock::now();
    }
    if (cores_.is_own) poll_continuously();
    const Clock::duration worked = drain();
    may_poll() ? nap(worked) : park();
  }
  cpu_time_ = core::processor_time();
}

// Either this sees a pause, or pause() sees the odd count. The probe matches nothing, so the program's
// messages, requests and error handlers are not touched.
bool ProgressThread::poll() {
  polls_.fetch_add(1);
  const bool is_allowed = may_poll();
  int found = 0;
  if (is_allowed) LIBRARY(MPI_Iprobe)(MPI_ANY_SOURCE, 0, own_comm_, &found, MPI_STATUS_IGNORE);
  polls_.fetch_add(1);
  has_polled_ = has_polled_ || is_allowed;
  return is_allowed;
}

// Polls until the library has nothing to do. Returns how long that took.
Clock::duration ProgressThread::drain() {
  const Clock::time_point began = Clock::now();
  Clock::time_point last = began;
  Clock::time_point now = began;
  // A library whose idle polls are slow must not keep the core.
  for (int idle = 0; idle < idle_polls_per_wake_up && now - began < usual_nap && poll(); last = now) {
    now = Clock::now();
    idle = now - last > busy_poll ? 0 : idle + 1;
  }
  if (now - began > busy_wake_up) last_traffic_ = now;
  return now - began;
}

void ProgressThread::poll_continuously() {
  while (may_poll() && Clock::now() - last_traffic_ < longest_idle_polling) {
    drain();
    if (has_new_request_.exchange(false)) last_traffic_ = Clock::now();
    std::this_thread::yield();  // to the engine's thread
  }
}

void ProgressThread::nap(Clock::duration worked) {
  const Clock::duration quiet = Clock::now() - last_traffic_;
  const Clock::duration limit = std::clamp(quiet / quiet_time_per_nap, usual_nap, longest_nap);
  const bool falls_behind = worked > usual_nap / 2;
  nap_ = std::clamp(falls_behind ? nap_ / 2 : nap_ * 4, shortest_nap, limit);
  set_timer(nap_);
  if (nap_ <= usual_nap) return;
  state_ = State::backing_off;
  if (may_poll()) wake_soon();
}

// A program that waits at once after its posts is disturbed ever less often.
void ProgressThread::park() {
  const Clock::duration before = first_nap_.load();
  first_nap_ = std::clamp(std::exchange(has_polled_, false) ? before / 4 : before * 2, shortest_nap,
                          longest_first_nap);
  state_ = State::parked;
  if (may_poll()) wake_soon();
}

}  // namespace sidelane::mpi
