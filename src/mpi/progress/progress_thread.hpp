// Calls the MPI library while a large request is open and the program is elsewhere. The library must run at
// MPI_THREAD_MULTIPLE.
//
// The thread wakes on a timer only: one that the posting call woke would preempt the poster.
#pragma once

#include <sched.h>

#include <atomic>
#include <optional>
#include <thread>

#include "base/backoff.hpp"
#include "mpi/progress/library_poller.hpp"

namespace sidelane::mpi {

class ProgressThread {
 public:
  struct Cores {
    std::optional<cpu_set_t> allowed;  // by default those of the calling thread
    bool is_own = false;               // so it may poll without a nap
  };

  explicit ProgressThread(const Cores& cores);
  ProgressThread(const ProgressThread&) = delete;
  ~ProgressThread() { stop(); }
  void stop();

  // Keeps the thread out of the library until as many calls of resume().
  void pause() {
    pauses_.fetch_add(1);
    if (polls_.load() % 2 == 1) wait_for_poll();
  }
  void resume() {
    if (pauses_.fetch_sub(1) == 1 && open_.load() > 0) wake_soon();
  }
  // Both while it is paused.
  void request_opened() {
    open_.fetch_add(1);
    has_new_request_ = true;
    opened_at_.store(core::Clock::now(), std::memory_order_relaxed);
  }
  void request_closed() { open_.fetch_sub(1); }
  // The program has come to wait for requests, or to test them.
  void note_return();

  // Both once it has stopped.
  [[nodiscard]] std::uint64_t wake_ups() const { return wake_ups_; }
  [[nodiscard]] core::Clock::duration cpu_time() const { return cpu_time_; }

 private:
  // A parked thread has no timer. One that is backing off has a long one, which a new request cuts short.
  enum class State { active, backing_off, parked };

  void wait_for_poll();
  void wake_soon();
  void set_timer(core::Clock::duration time) const;

  void run();
  [[nodiscard]] bool may_poll() const { return open_.load() > 0 && pauses_.load() == 0 && !is_stopping_; }
  bool poll();
  void drain();
  void poll_continuously();
  void nap();
  void park();

  LibraryPoller library_;
  Cores cores_;
  core::FileDescriptor timer_;
  std::atomic<int> pauses_ = 0;
  std::atomic<int> open_ = 0;
  std::atomic<std::uint64_t> polls_ = 0;  // odd during one
  std::atomic<std::uint64_t> stuck_poll_ = 0;
  std::atomic<bool> has_new_request_ = false;
  std::atomic<bool> is_stopping_ = false;
  std::atomic<State> state_ = State::parked;
  std::atomic<core::Clock::duration> first_nap_;
  std::atomic<core::Clock::time_point> opened_at_{};  // the last request, until the program returns

  // The thread's own.
  core::Backoff quiet_;      // since a request was opened, or the library had work
  core::Backoff in_step_;    // since a request was opened, or work piled up in the library
  bool has_polled_ = false;  // since it was parked
  std::uint64_t wake_ups_ = 0;
  core::Clock::duration cpu_time_{};

  std::thread thread_;
};

}  // namespace sidelane::mpi
