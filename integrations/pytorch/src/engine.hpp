// A Sidelane context as it must behave inside Python, and owners of the C API's handles.
#pragma once

#include <sidelane/calls.hpp>

#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace sidelane::pytorch {

// Shared, since one thread may still wait for a request that another has seen end.
using Request = std::shared_ptr<sidelane_request>;
using Team = std::unique_ptr<sidelane_team, decltype(&sidelane_team_free)>;

// Throws PyTorch's DistBackendError.
[[noreturn]] void fail(const std::string& message);
void check(sidelane_status status);
// Throws KeyboardInterrupt if Ctrl-C has ended this thread's last wait.
void raise_if_interrupted();

Request post(sidelane_team* team, const Call& call, const Request& after);
Request post(sidelane_team* team, const Message& message);
// `callback` must not throw.
void on_completion(const Request& request, std::function<void()> callback);
// Whether this thread is inside such a callback, so that others may be queued behind it.
bool is_in_callback();

// The threads of an engine do not exist in a forked child, so a child must leave alone what it has inherited.
class Origin {
 public:
  Origin();
  [[nodiscard]] bool is_this_process() const;

 private:
  int forks_;
};

// Keeps an inherited object from being destroyed.
template <class T>
void leak(T& object) {
  new T(std::move(object));
}

// All groups whose ranks it has share it. The last one to let go closes it, which cancels what is in flight.
class Engine {
 public:
  // Takes this rank's bytes, and returns those of all ranks.
  using Allgather = std::function<std::string(std::string_view mine)>;

  // Collective.
  Engine(int rank, int size, const Allgather& allgather, const std::vector<std::string>& settings);
  Engine(const Engine&) = delete;
  ~Engine();  // NOLINT(bugprone-exception-escape)

  Team team(const std::vector<int>& ranks, const std::string& name);
  Request event();
  // Collective, if the settings ask for a report or a timeline.
  void report(std::int64_t timeout_ns);

 private:
  sidelane_context* context_ = nullptr;
};

}  // namespace sidelane::pytorch
