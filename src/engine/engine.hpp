// An engine as its rank sees it: the real one, or a proxy for one in another process. One thread at a time
// uses it.
#pragma once

#include "base/waiting.hpp"
#include "engine/operation.hpp"

namespace sidelane::core {

class Engine {
 public:
  struct EngineTraits {
    bool is_elsewhere = false;
    bool polls_without_system_calls = false;
    Clock::duration linger{};  // for how long polling beats sleeping
    bool has_our_long_double = true;
    bool is_over_tcp = false;  // between hosts
    bool is_within_machine = false;
    bool has_card = false;  // which runs persistent collectives
  };

  virtual ~Engine() = default;

  // These are as in Executor. After any method has thrown, abort() must be next.
  virtual void start(Operation& operation) = 0;
  virtual void cancel(Operation& operation) = 0;
  virtual bool progress() = 0;
  virtual void watch(Clock::time_point now) = 0;
  [[nodiscard]] virtual bool busy() const = 0;
  virtual bool take_completions() = 0;
  virtual void close(Clock::time_point deadline) = 0;
  virtual void abort(const Error& error) = 0;

  virtual void prepare_to_sleep(Sleeper& sleeper) = 0;
  // Whether a card is running operations. They need no progress(), but nothing signals their end.
  [[nodiscard]] virtual bool needs_polling() const { return false; }
  // A persistent operation will not start again.
  virtual void retire(Operation& /*operation*/) {}
  // Brings the engine's steps so far into the rank's timeline.
  virtual void collect_trace() {}
  virtual Mapping allocate(std::size_t bytes) = 0;
  virtual void forget(const Mapping& memory) = 0;

  // These never change, so any thread may ask.
  [[nodiscard]] virtual EngineTraits traits() const = 0;
  [[nodiscard]] virtual const Hosts& hosts() const = 0;
  [[nodiscard]] virtual std::string transports() const = 0;
};

// A peer on this host answers sooner than a sleep would end.
inline constexpr Clock::duration ring_linger = std::chrono::microseconds(20);
// How long a closing engine waits for its peers.
inline constexpr Clock::duration closing_time = std::chrono::seconds(3);

}  // namespace sidelane::core
