// The drop-in layer's one runtime, between MPI_Init and MPI_Finalize.
#pragma once

#include "mpi/bindings/presence.hpp"
#include "mpi/runtime.hpp"

namespace sidelane::mpi {

class LifeCycle {
 public:
  // Before the library is initialised.
  static void prepare();
  // Collective, once it is. Only the first call does anything.
  static void start();
  // Collective. With no call in flight, starts afresh from the environment. Communicators must be made anew.
  static void restart();
  // Before the library is initialised: whether SIDELANE_PROGRESS is on.
  static bool insists_on_progress();
  static void stop_progress() {
    if (Observer* observer = Observer::current()) observer->stop_progress();
  }

  // For when the program has used MPI without us. Says so, unless we have been started.
  static void report_if_bypassed();

  // Null before and after; everything then goes to the library.
  static Runtime* runtime() { return instance.load(std::memory_order_acquire); }
  // Null unless the engine runs.
  static Offloader* offloader() { return runtime() != nullptr ? runtime()->offloader() : nullptr; }
  // Null unless the program holds requests of ours.
  static Offloader* with_requests() {
    Offloader* found = offloader();
    return found != nullptr && found->requests.in_use() ? found : nullptr;
  }

 private:
  static void start_runtime(std::optional<StartUpAlarm>& alarm);
  static void stop();

  static inline std::atomic<bool> was_started = false;
  static inline std::atomic<Runtime*> instance = nullptr;
};

}  // namespace sidelane::mpi
