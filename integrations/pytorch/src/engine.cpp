#include "engine.hpp"

#include <c10/util/Exception.h>

#include <cstring>

#include "interpreter.hpp"

namespace sidelane::pytorch {

void fail(const std::string& message) { C10_THROW_ERROR(DistBackendError, "sidelane: " + message); }

void check(sidelane_status status) {
  if (status != SIDELANE_OK) fail(sidelane_last_error());
}

Request post(sidelane_team* team, const Call& call, const Request& after) {
  sidelane_request* request = nullptr;
  check(sidelane_post(team, &call, after.get(), &request));
  return {request, sidelane_request_free};
}

Request post(sidelane_team* team, const Message& message) {
  sidelane_request* request = nullptr;
  check(sidelane_post_message(team, &message, nullptr, &request));
  return {request, sidelane_request_free};
}

void on_completion(const Request& request, std::function<void()> callback) {
  using Callback = decltype(callback);
  const auto call = [](sidelane_status /*status*/, void* user) noexcept {
    (*std::unique_ptr<Callback>(static_cast<Callback*>(user)))();
  };
  check(sidelane_on_completion(request.get(), call, new Callback(std::move(callback))));
}

Team new_team(sidelane_team* parent, const std::vector<int>& ranks, const std::string& name) {
  sidelane_team* team = nullptr;
  check(sidelane_team_create(parent, ranks.data(), static_cast<int>(ranks.size()), name.c_str(), &team));
  return {team, sidelane_team_free};
}

Engine::Engine(int rank, int size, const Allgather& allgather, const std::vector<std::string>& settings) {
  std::exception_ptr thrown;
  std::function gather = [&](std::string_view mine, void* all) {
    try {
      const std::string gathered = allgather(mine);
      if (gathered.size() != mine.size() * size) fail("the ranks have different versions of Sidelane");
      std::memcpy(all, gathered.data(), gathered.size());
    } catch (...) {
      thrown = std::current_exception();
    }
  };
  std::pair closure{&gather, &thrown};
  const auto call = [](const void* mine, void* all, std::size_t bytes, void* user) {
    const auto [function, error] = *static_cast<decltype(closure)*>(user);
    if (!*error) (*function)({static_cast<const char*>(mine), bytes}, all);
    return *error ? 1 : 0;
  };
  std::vector<const char*> entries;
  entries.reserve(settings.size());
  for (const std::string& setting : settings) entries.push_back(setting.c_str());
  const sidelane_status status =
      sidelane_context_create_with(rank, size, call, &closure, entries.data(), entries.size(), &context_);
  if (thrown) {
    sidelane_context_free(context_);
    std::rethrow_exception(thrown);
  }
  check(status);
  check(sidelane_context_set_interrupt(context_, is_interrupted, nullptr));
}

// Closing waits for the callbacks, which may want the interpreter's lock.
Engine::~Engine() {  // NOLINT(bugprone-exception-escape): pybind11 throws only while it first sets itself up
  const Unlocked unlocked;
  sidelane_context_free(context_);
}

Team Engine::team(const std::vector<int>& ranks, const std::string& name) {
  return new_team(sidelane_context_world(context_), ranks, name);
}

Request Engine::event() {
  sidelane_request* event = nullptr;
  check(sidelane_event_create(context_, &event));
  return {event, sidelane_request_free};
}

// A report that is lost is no reason to fail a job that has done its work.
void Engine::report(std::int64_t timeout_ns) {
  check(sidelane_team_set_timeout(sidelane_context_world(context_), timeout_ns));
  if (sidelane_context_report(context_) == SIDELANE_OK) return;
  raise_if_interrupted();
  TORCH_WARN("sidelane: there is no report or timeline: ", sidelane_last_error());
}

}  // namespace sidelane::pytorch
