// A Sidelane context, and owners of the C API's handles.
#pragma once

#include <sidelane/calls.hpp>

#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace sidelane::pytorch {

// Shared, since one thread may still wait for a request that another has seen end.
using Request = std::shared_ptr<sidelane_request>;
using Team = std::shared_ptr<sidelane_team>;

// Throws PyTorch's DistBackendError.
[[noreturn]] void fail(const std::string& message);
void check(sidelane_status status);

Request post(sidelane_team* team, const Call& call, const Request& after);
Request post(sidelane_team* team, const Message& message);
// `callback` must not throw.
void on_completion(const Request& request, std::function<void()> callback);
Team new_team(sidelane_team* parent, const std::vector<int>& ranks, const std::string& name);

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
