// What a library must mind inside Python: the interpreter's lock, Ctrl-C, forks and the exit.
#pragma once

#include <pybind11/pybind11.h>

#include <optional>

namespace sidelane::pytorch {

// Lets go of the interpreter's lock, if this thread has it.
class Unlocked {
 public:
  Unlocked();

 private:
  std::optional<pybind11::gil_scoped_release> release_;
};

// For sidelane_context_set_interrupt.
int is_interrupted(void* user) noexcept;
// Whether Ctrl-C has ended this thread's last wait. It answers so once.
bool take_interrupt();
// The same, by throwing KeyboardInterrupt.
void raise_if_interrupted();

// The exit fails the calls in flight. A daemon thread that came back from one would meet an interpreter that
// is going away, and abort the process. So it stays in its call, as it would on Gloo.
void begin_exit();
void stay_if_exiting();

// The threads of an engine do not exist in a forked child, so a child must leave alone what it has inherited.
class Origin {
 public:
  Origin();
  [[nodiscard]] bool is_this_process() const;

 private:
  int forks_;
};

// Keeps an object from being destroyed.
template <class T>
void leak(T& object) {
  new T(std::move(object));
}

}  // namespace sidelane::pytorch
