// Where the engine runs, as the client sees it. Every method may be called from any thread.
#pragma once

#include "base/function_ref.hpp"
#include "engine/operation.hpp"

namespace sidelane::core {

struct Patience {
  Clock::time_point deadline = Clock::time_point::max();
  // How often a sleeping waiter looks at its condition unprompted. Zero: it never sleeps.
  Clock::duration longest_sleep = Clock::duration::max();
  // Called before the waiter yields or sleeps.
  std::optional<FunctionRef<void()>> when_idle;
};

class Placement {
 public:
  enum class Caller { computes, waits };

  virtual ~Placement() = default;

  // Never waits for a peer. The operation must be marked in flight.
  virtual void post(Operation& operation, Caller caller) = 0;
  // Returns once the operation is over and nothing touches its buffers.
  virtual void cancel(Operation& operation) = 0;

  // Lends the engine a moment, if that helps.
  virtual void poll() = 0;
  // Returns whether `done` came true in time.
  virtual bool wait(FunctionRef<bool()> done, const Patience& patience) = 0;

  virtual Mapping allocate(std::size_t bytes) = 0;
  virtual void forget(const Mapping& memory) = 0;

  // For each rank of the job, the lowest rank on its host.
  [[nodiscard]] virtual std::span<const int> host_of() const = 0;
  [[nodiscard]] virtual std::string transports() const = 0;

  // Ends all operations. Later ones fail at once.
  virtual void close() = 0;
};

}  // namespace sidelane::core
