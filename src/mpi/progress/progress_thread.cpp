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
constexpr const core::Backoff::Profile& naps = core::backoff::in_library_beside_program;
constexpr Clock::duration shortest_nap = naps.shortest_nap;
constexpr Clock::duration usual_nap = 2ms;
constexpr Clock::duration longest_first_nap = 4ms;
constexpr int own_core_speed_up = 10;  // of the first nap, as a wake-up then disturbs nobody

// MPI does not say whether a call has moved data, but one that has takes longer.
constexpr Clock::duration busy_poll = 10us;
constexpr Clock::duration busy_wake_up = 30us;
constexpr int idle_polls_per_wake_up = 3;

constexpr Clock::duration time_before_poll_is_stuck = 1s;

thread_local bool is_progress_thread = false;

}  // namespace

ProgressThread::ProgressThread(const Cores& cores)
    : cores_(cores),
      timer_(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC), "create the progress thread's timer"),
      first_nap_(shortest_nap) {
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
  for (core::Backoff backoff; polls_.load() == current;) {
    if (backoff.waited() > time_before_poll_is_stuck) return stuck_poll_.store(current);
    backoff.pause(cores_.is_own ? core::backoff::on_memory : core::backoff::oversubscribed);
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
      in_step_.reset();
      quiet_.reset();
    }
    if (cores_.is_own) poll_continuously();
    drain();
    may_poll() ? nap() : park();
  }
  cpu_time_ = core::processor_time();
}

// Either this sees a pause, or pause() sees the odd count.
bool ProgressThread::poll() {
  polls_.fetch_add(1);
  const bool is_allowed = may_poll();
  if (is_allowed) library_();
  polls_.fetch_add(1);
  has_polled_ = has_polled_ || is_allowed;
  return is_allowed;
}

// Polls until the library has nothing to do.
void ProgressThread::drain() {
  const Clock::time_point began = Clock::now();
  Clock::time_point last = began;
  Clock::time_point now = began;
  // A library whose idle polls are slow must not keep the core.
  for (int idle = 0; idle < idle_polls_per_wake_up && now - began < usual_nap && poll(); last = now) {
    now = Clock::now();
    idle = now - last > busy_poll ? 0 : idle + 1;
  }
  if (now - began > busy_wake_up) quiet_.reset();
  if (now - began > usual_nap / 2) in_step_.reset();
}

// It yields to the engine's thread.
void ProgressThread::poll_continuously() {
  while (may_poll() && quiet_.stay_awake(core::backoff::on_own_core)) {
    drain();
    if (has_new_request_.exchange(false)) quiet_.reset();
  }
}

void ProgressThread::nap() {
  const Clock::duration nap = std::min(in_step_.nap(naps), std::max(usual_nap, quiet_.nap(naps)));
  set_timer(nap);
  if (nap <= usual_nap) return;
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
