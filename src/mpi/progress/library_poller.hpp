// Lets the MPI library move the program's messages. Any thread may poll that may call the library.
#pragma once

#include <algorithm>
#include <atomic>

#include "base/cycle_clock.hpp"
#include "mpi/abi/library.hpp"

namespace sidelane::mpi {

// It asks after a request that never completes. A probe would not do: with Open MPI on PSM2, that moves
// messages but not the library's own nonblocking collectives.
class LibraryPoller {
 public:
  LibraryPoller() {
    const auto query = [](void*, MPI_Status*) { return MPI_SUCCESS; };
    const auto free = [](void*) { return MPI_SUCCESS; };
    const auto cancel = [](void*, int) { return MPI_SUCCESS; };
    check(LIBRARY(MPI_Grequest_start)(query, free, cancel, nullptr, &request_), "make a request");
    (*this)();  // the first look-up takes the loader's lock
  }
  LibraryPoller(const LibraryPoller&) = delete;
  ~LibraryPoller() { close(); }

  // MPICH polls once more in this.
  void close() {
    if (request_ == MPI_REQUEST_NULL) return;
    LIBRARY(MPI_Grequest_complete)(request_);
    LIBRARY(MPI_Request_free)(&request_);
  }

  void operator()() const {
    int is_complete = 0;
    LIBRARY(MPI_Request_get_status)(request_, &is_complete, MPI_STATUS_IGNORE);
  }

  // For each call that Sidelane takes, since the library would have made progress in it. Calls that follow
  // each other closely share a poll, so that polling takes a small part of their time.
  void poll_if_due() {
    const int calls_left = calls_until_clock_.load(std::memory_order_relaxed);
    calls_left == 0 ? ask_clock() : calls_until_clock_.store(calls_left - 1, std::memory_order_relaxed);
  }

 private:
  [[gnu::noinline]] void ask_clock() {
    constexpr std::uint64_t pause_per_poll = 64;
    constexpr std::uint64_t longest_pause = 1 << 21;  // under a millisecond; a poll may have been preempted
    const std::uint64_t began = core::cycle_count();
    // Even the cycle counter is a tenth of a small call.
    if (began < due_.load(std::memory_order_relaxed))
      return calls_until_clock_.store(7, std::memory_order_relaxed);
    (*this)();
    const std::uint64_t ended = core::cycle_count();
    due_.store(ended + std::min(pause_per_poll * (ended - began + 1), longest_pause),
               std::memory_order_relaxed);
  }

  MPI_Request request_{};
  std::atomic<int> calls_until_clock_ = 0;
  std::atomic<std::uint64_t> due_ = 0;
};

}  // namespace sidelane::mpi
