// Recognises GPU memory, which the engine must not touch.
#pragma once

#include <atomic>
#include <cstdint>
#include <string>

namespace sidelane::mpi {

class Devices {
 public:
  // At start-up. Returns the name of a GPU run time that this rank has loaded or has a device for, and whose
  // memory the MPI library can reach. Empty if there is none.
  static std::string survey();

  // Before the addresses of a call are looked at, since a run time may be loaded at any time.
  static void notice_new_runtimes() {
    if (may_be_used.load(std::memory_order_relaxed)) bind_runtimes();
  }
  static bool owns(std::int64_t address) {
    return has_runtime.load(std::memory_order_relaxed) && ask_runtimes(address);
  }

 private:
  static void bind_runtimes();
  static bool ask_runtimes(std::int64_t address);

  // False on a host without any sign of a GPU, where a call pays nothing.
  static inline std::atomic<bool> may_be_used = false;
  static inline std::atomic<bool> has_runtime = false;
};

}  // namespace sidelane::mpi
