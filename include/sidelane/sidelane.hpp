// Sidelane's C++20 API: owning wrappers of the C API, which throw sidelane::Error. See docs/api.md.
#pragma once

#include <sidelane/calls.hpp>

#include <algorithm>
#include <chrono>
#include <concepts>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <vector>

namespace sidelane {

using Deadline = std::chrono::steady_clock::time_point;

namespace detail {

// False if the operation is still pending.
inline bool check(sidelane_status status) {
  if (status != SIDELANE_OK && status != SIDELANE_PENDING) throw Error(status, sidelane_last_error());
  return status == SIDELANE_OK;
}

inline std::int64_t timeout_ns(Deadline deadline) {
  if (deadline == Deadline::max()) return SIDELANE_FOREVER;
  const Deadline now = Deadline::clock::now();
  return std::chrono::nanoseconds(std::max(deadline, now) - now).count();
}

template <auto release>
struct Release {
  void operator()(auto* handle) const { release(handle); }
};

}  // namespace detail

// A posted or prepared collective or message. Destroying it while it is in flight cancels it.
class [[nodiscard]] Request {
 public:
  Request() = default;
  explicit operator bool() const { return handle_ != nullptr; }

  bool test() { return detail::check(sidelane_wait(handle_.get(), 0)); }
  // False if the deadline passed; the operation then goes on.
  bool wait(Deadline deadline = Deadline::max()) {
    return detail::check(sidelane_wait(handle_.get(), detail::timeout_ns(deadline)));
  }

  // Arrival by block, for all-to-all and allgather in all their forms.
  bool test_block(int block) { return detail::check(sidelane_wait_block(handle_.get(), block, 0)); }
  bool wait_block(int block, Deadline deadline = Deadline::max()) {
    return detail::check(sidelane_wait_block(handle_.get(), block, detail::timeout_ns(deadline)));
  }

  // Starts a prepared collective, at once or when `after` has completed.
  void start(const Request& after = {}) { detail::check(sidelane_start(handle_.get(), after.handle_.get())); }

  // Has `callback` called once, when the operation has ended, with its error or null. It must not throw.
  void on_completion(std::function<void(const Error*)> callback) {
    using Callback = decltype(callback);
    const auto call = [](sidelane_status status, void* user) noexcept {
      const std::unique_ptr<Callback> owned(static_cast<Callback*>(user));
      if (status == SIDELANE_OK) return (*owned)(nullptr);
      const Error error(status, sidelane_last_error());
      (*owned)(&error);
    };
    auto* const kept = new Callback(std::move(callback));
    const sidelane_status status = sidelane_on_completion(handle_.get(), call, kept);
    if (status != SIDELANE_OK) delete kept;
    detail::check(status);
  }

 private:
  friend class Team;
  friend class Event;
  friend std::optional<std::size_t> wait_any(std::span<Request> requests, Deadline deadline);
  explicit Request(sidelane_request* handle) : handle_(handle) {}

  std::unique_ptr<sidelane_request, detail::Release<sidelane_request_free>> handle_;
};

// The index of a request that has completed or failed (its wait() tells which), or nothing at the deadline.
// Empty requests are skipped, so assign {} to those that you are done with.
inline std::optional<std::size_t> wait_any(std::span<Request> requests, Deadline deadline = Deadline::max()) {
  std::vector<sidelane_request*> handles;
  handles.reserve(requests.size());
  for (const Request& request : requests) handles.push_back(request.handle_.get());
  std::size_t index = handles.size();
  const auto status = sidelane_wait_any(handles.data(), handles.size(), detail::timeout_ns(deadline), &index);
  if (index < handles.size()) return index;
  detail::check(status);
  return std::nullopt;
}

// A request that completes when the program says so: collectives can be posted to start after it.
class [[nodiscard]] Event {
 public:
  void signal() { detail::check(sidelane_event_signal(request_.handle_.get())); }
  operator const Request&() const { return request_; }

 private:
  friend class Context;
  explicit Event(sidelane_request* handle) : request_(handle) {}

  Request request_;
};

// Ranks that run collectives together, in the same order.
class Team {
 public:
  [[nodiscard]] int rank() const { return sidelane_team_rank(handle_.get()); }
  [[nodiscard]] int size() const { return sidelane_team_size(handle_.get()); }

  void run(const Call& call) { detail::check(sidelane_run(handle_.get(), &call)); }
  Request post(const Call& call, const Request& after = {}) {
    sidelane_request* request = nullptr;
    detail::check(sidelane_post(handle_.get(), &call, after.handle_.get(), &request));
    return Request(request);
  }
  Request prepare(const Call& call) {
    sidelane_request* request = nullptr;
    detail::check(sidelane_prepare(handle_.get(), &call, &request));
    return Request(request);
  }
  // Templates, so that a call in braces still means a Call.
  template <std::same_as<Message> M>
  Request post(const M& message, const Request& after = {}) {
    sidelane_request* request = nullptr;
    detail::check(sidelane_post_message(handle_.get(), &message, after.handle_.get(), &request));
    return Request(request);
  }
  template <std::same_as<Message> M>
  Request prepare(const M& message) {
    sidelane_request* request = nullptr;
    detail::check(sidelane_prepare_message(handle_.get(), &message, &request));
    return Request(request);
  }

  // In place of SIDELANE_TIMEOUT, for this rank's calls from now on. Zero brings that back, and max() is
  // never.
  void set_timeout(std::chrono::nanoseconds timeout) {
    const bool is_never = timeout == std::chrono::nanoseconds::max();
    detail::check(sidelane_team_set_timeout(handle_.get(), is_never ? SIDELANE_FOREVER : timeout.count()));
  }

  // A team of these ranks, in this order. Only they call it, and nobody waits.
  Team subteam(std::span<const int> ranks, const std::string& name = {}) {
    sidelane_team* team = nullptr;
    detail::check(sidelane_team_create(handle_.get(), ranks.data(), static_cast<int>(ranks.size()),
                                       name.c_str(), &team));
    return {team, sidelane_team_free};
  }
  // As MPI_Comm_split; nothing for a negative color.
  std::optional<Team> split(int color, int key = 0) {
    sidelane_team* part = nullptr;
    detail::check(sidelane_team_split(handle_.get(), color, key, &part));
    return part == nullptr ? std::nullopt : std::optional(Team(part, sidelane_team_free));
  }
  Team with_neighbors(std::span<const int> sources, std::span<const int> destinations) {
    sidelane_team* graph = nullptr;
    detail::check(sidelane_team_with_neighbors(handle_.get(), sources.data(),
                                               static_cast<int>(sources.size()), destinations.data(),
                                               static_cast<int>(destinations.size()), &graph));
    return {graph, sidelane_team_free};
  }

 private:
  friend class Context;
  Team(sidelane_team* handle, void (*release)(sidelane_team*)) : handle_(handle, release) {}

  std::unique_ptr<sidelane_team, void (*)(sidelane_team*)> handle_;
};

// Zeroed memory that peers on this host read directly and that stays registered with the network.
template <class T>
class Buffer {
 public:
  [[nodiscard]] T* data() const { return memory_.get(); }
  [[nodiscard]] std::size_t size() const { return memory_ ? size_ : 0; }
  [[nodiscard]] T* begin() const { return data(); }
  [[nodiscard]] T* end() const { return data() + size(); }
  T& operator[](std::size_t index) const { return data()[index]; }

 private:
  friend class Context;
  Buffer(void* memory, std::size_t size) : memory_(static_cast<T*>(memory)), size_(size) {}

  std::unique_ptr<T, detail::Release<sidelane_memory_free>> memory_;
  std::size_t size_;
};

// One rank's engine. Creating it is collective; destroying it cancels what is in flight.
class Context {
 public:
  // Gathers `mine` from every rank into `all`, in rank order.
  using Allgather = std::function<void(std::span<const std::byte> mine, std::span<std::byte> all)>;

  // `settings`, such as "SIDELANE_ENGINE=node", override the environment.
  Context(int rank, int size, const Allgather& allgather, const std::vector<std::string>& settings = {})
      : handle_(create(rank, size, allgather, settings)),
        world_(sidelane_context_world(handle_.get()), [](sidelane_team* /*owned by the context*/) {}) {}

  Team& world() { return world_; }

  // Collective, if SIDELANE_REPORT or SIDELANE_TRACE is set.
  void report() { detail::check(sidelane_context_report(handle_.get())); }
  void set_interrupt(sidelane_interrupt interrupt, void* user = nullptr) {
    detail::check(sidelane_context_set_interrupt(handle_.get(), interrupt, user));
  }

  Event event() {
    sidelane_request* event = nullptr;
    detail::check(sidelane_event_create(handle_.get(), &event));
    return Event(event);
  }

  template <class T>
  Buffer<T> allocate(std::size_t count) {
    static_assert(std::is_trivially_copyable_v<T>);
    constexpr std::size_t most = std::numeric_limits<std::size_t>::max() / sizeof(T);
    void* memory = nullptr;
    detail::check(sidelane_memory_allocate(handle_.get(), std::min(count, most) * sizeof(T), &memory));
    return {memory, count};
  }

 private:
  static sidelane_context* create(int rank, int size, const Allgather& allgather,
                                  const std::vector<std::string>& settings) {
    struct Closure {
      const Allgather& allgather;
      std::size_t ranks;
      std::exception_ptr thrown;
    } closure{allgather, static_cast<std::size_t>(size), nullptr};
    const auto call = [](const void* mine, void* all, std::size_t bytes, void* user) {
      auto& self = *static_cast<Closure*>(user);
      try {
        self.allgather({static_cast<const std::byte*>(mine), bytes},
                       {static_cast<std::byte*>(all), bytes * self.ranks});
      } catch (...) {
        self.thrown = std::current_exception();
      }
      return self.thrown ? 1 : 0;
    };
    std::vector<const char*> entries;
    entries.reserve(settings.size());
    for (const std::string& setting : settings) entries.push_back(setting.c_str());
    sidelane_context* context = nullptr;
    const sidelane_status status =
        sidelane_context_create_with(rank, size, call, &closure, entries.data(), entries.size(), &context);
    if (closure.thrown) std::rethrow_exception(closure.thrown);
    detail::check(status);
    return context;
  }

  std::unique_ptr<sidelane_context, detail::Release<sidelane_context_free>> handle_;
  Team world_;
};

}  // namespace sidelane
