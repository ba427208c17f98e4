// What the C API's opaque handles are.
#pragma once

#include <sidelane/sidelane.h>

#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "api/callbacks.hpp"
#include "api/context.hpp"
#include "api/interrupt.hpp"
#include "api/meter.hpp"
#include "base/error.hpp"

namespace sidelane::core {

// Teams, requests and buffers keep it alive, so they may be freed in any order.
struct SharedContext : Context {
  SharedContext(const Bootstrap& bootstrap, const Configuration& settings)
      : Context(bootstrap, settings), meter(bootstrap, settings) {
    meter.use_timeline(timeline());
  }

  Callbacks callbacks{engine()};
  Interrupt interrupt;
  Meter meter;
  std::mutex mutex;                                               // also of the teams' named series
  std::vector<std::unique_ptr<sidelane_request>> spare_requests;  // so that a repeated call allocates nothing
};

// Runs `body`, and turns what it throws into a status and this thread's last error.
sidelane_status guarded(FunctionRef<sidelane_status()> body) noexcept;

template <class T>
T& required(T* pointer, std::string_view name) {
  if (pointer == nullptr) reject("{} is null", name);
  return *pointer;
}

inline void check_timeout(std::int64_t timeout_ns) {
  if (timeout_ns < SIDELANE_FOREVER)
    reject("timeout_ns is {}, but must be SIDELANE_FOREVER or at least 0", timeout_ns);
}

}  // namespace sidelane::core

struct sidelane_team {
  std::shared_ptr<sidelane::core::SharedContext> context;
  sidelane::core::Team team;
  std::atomic<std::int64_t> timeout_ns = 0;
  // Series that follow from a name, such as a peer and a tag, and not from the order of the team's calls.
  std::unordered_map<std::uint64_t, std::shared_ptr<sidelane::core::Sequence>> named;

  // Under the context's mutex.
  const std::shared_ptr<sidelane::core::Sequence>& sequence_for(std::uint64_t series) {
    std::shared_ptr<sidelane::core::Sequence>& sequence = named[series];
    if (!sequence) sequence = std::make_shared<sidelane::core::Sequence>(series);
    return sequence;
  }
};

struct sidelane_context {
  sidelane_team world;
};

struct sidelane_request {
  enum class Kind { once, persistent, event, signalled_event };

  std::shared_ptr<sidelane::core::SharedContext> context;
  Kind kind = Kind::once;
  sidelane::core::Sequence starts;  // of a persistent request, which ranks may start in different orders
  std::shared_ptr<sidelane::core::Sequence> messages;  // in its place, for a message
  std::atomic<bool> has_callbacks = false;
  sidelane::core::Meter::Times times;
  sidelane::core::Operation operation;
};
