// What the C API's opaque handles are.
#pragma once

#include <sidelane/sidelane.h>

#include <memory>
#include <mutex>
#include <vector>

#include "api/context.hpp"
#include "base/error.hpp"

namespace sidelane::core {

// Teams, requests and buffers keep it alive, so they may be freed in any order.
struct SharedContext : Context {
  using Context::Context;

  std::mutex mutex;
  std::vector<std::unique_ptr<sidelane_request>> spare_requests;  // so that a repeated call allocates nothing
};

// Runs `body`, and turns what it throws into a status and this thread's last error.
sidelane_status guarded(FunctionRef<sidelane_status()> body) noexcept;

template <class T>
T& required(T* pointer, std::string_view name) {
  if (pointer == nullptr) reject("{} is null", name);
  return *pointer;
}

}  // namespace sidelane::core

struct sidelane_team {
  std::shared_ptr<sidelane::core::SharedContext> context;
  sidelane::core::Team team;
};

struct sidelane_context {
  sidelane_team world;
};

struct sidelane_request {
  enum class Kind { once, persistent, event, signalled_event };

  std::shared_ptr<sidelane::core::SharedContext> context;
  Kind kind = Kind::once;
  sidelane::core::Sequence starts;  // of a persistent request, which ranks may start in different orders
  sidelane::core::Operation operation;
};
