#include "interpreter.hpp"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <utility>

namespace sidelane::pytorch {
namespace {

namespace py = pybind11;

std::atomic<int> forks = 0;
std::atomic<pid_t> exiting_thread = 0;
thread_local bool was_interrupted = false;

}  // namespace

Unlocked::Unlocked() {
  if (Py_IsInitialized() != 0 && PyGILState_Check() != 0) release_.emplace();
}

// Only for Python's own handler of Ctrl-C. Another might make calls, or want this one to finish, so it runs
// when the call has returned.
int is_interrupted(void* /*user*/) noexcept try {
  if (gettid() != getpid() || Py_IsInitialized() == 0) return 0;
  const py::gil_scoped_acquire lock;
  // Not `signal`, whose getsignal() is Python code, and would have the handlers run.
  const py::module_ signal = py::module_::import("_signal");
  was_interrupted = signal.attr("getsignal")(SIGINT).is(signal.attr("default_int_handler")) &&
                    PyOS_InterruptOccurred() != 0;
  return was_interrupted ? 1 : 0;
} catch (const std::exception&) {
  return 0;
}

bool take_interrupt() { return std::exchange(was_interrupted, false); }

void raise_if_interrupted() {
  if (!take_interrupt()) return;
  const py::gil_scoped_acquire lock;
  PyErr_SetNone(PyExc_KeyboardInterrupt);
  throw py::error_already_set();
}

void begin_exit() { exiting_thread = gettid(); }

void stay_if_exiting() {
  while (exiting_thread != 0 && exiting_thread != gettid()) pause();
}

Origin::Origin() : forks_(forks) {
  [[maybe_unused]] static const int counting = pthread_atfork(nullptr, nullptr, [] { ++forks; });
}

bool Origin::is_this_process() const { return forks_ == forks; }

}  // namespace sidelane::pytorch
