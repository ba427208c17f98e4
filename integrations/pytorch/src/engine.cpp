#include "engine.hpp"

#include <c10/util/Exception.h>
#include <pthread.h>
#include <pybind11/pybind11.h>

#include <atomic>
#include <csignal>
#include <cstring>
#include <optional>

namespace sidelane::pytorch {
namespace {

namespace py = pybind11;

std::atomic<int> forks = 0;
thread_local bool was_interrupted = false;
thread_local int callback_depth = 0;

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

}  // namespace

void fail(const std::string& message) { C10_THROW_ERROR(DistBackendError, "sidelane: " + message); }

void check(sidelane_status status) {
  if (status != SIDELANE_OK) fail(sidelane_last_error());
}

void raise_if_interrupted() {
  if (!std::exchange(was_interrupted, false)) return;
  const py::gil_scoped_acquire lock;
  PyErr_SetNone(PyExc_KeyboardInterrupt);
  throw py::error_already_set();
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
    ++callback_depth;
    (*std::unique_ptr<Callback>(static_cast<Callback*>(user)))();
    --callback_depth;
  };
  check(sidelane_on_completion(request.get(), call, new Callback(std::move(callback))));
}

bool is_in_callback() { return callback_depth > 0; }

Origin::Origin() : forks_(forks) {
  [[maybe_unused]] static const int counting = pthread_atfork(nullptr, nullptr, [] { ++forks; });
}

bool Origin::is_this_process() const { return forks_ == forks; }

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
  std::optional<py::gil_scoped_release> unlocked;
  if (Py_IsInitialized() != 0 && PyGILState_Check() != 0) unlocked.emplace();
  sidelane_context_free(context_);
}

Team Engine::team(const std::vector<int>& ranks, const std::string& name) {
  sidelane_team* team = nullptr;
  check(sidelane_team_create(sidelane_context_world(context_), ranks.data(), static_cast<int>(ranks.size()),
                             name.c_str(), &team));
  return {team, sidelane_team_free};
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
