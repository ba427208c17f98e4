#pragma once

#include <mutex>

namespace sidelane::mpi {

// Locks only under MPI_THREAD_MULTIPLE. At the other levels, the program makes one MPI call at a time.
class OptionalMutex {
 public:
  static inline bool is_needed = true;  // set once, in MPI_Init

  void lock() {
    if (is_needed) mutex_.lock();
  }
  void unlock() {
    if (is_needed) mutex_.unlock();
  }

 private:
  std::mutex mutex_;
};

}  // namespace sidelane::mpi
