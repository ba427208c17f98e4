// One collective on one rank: what the client describes, and what the engine makes of it.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "datatype/kernels.hpp"
#include "datatype/layout.hpp"
#include "engine/executor/plan_cache.hpp"
#include "engine/wire.hpp"

namespace sidelane::core {

// A team as the engine knows it.
struct TeamState {
  Topology topology;
  std::shared_ptr<const std::vector<Peer>> peers;
  PlanCache plans;  // the engine's alone

  // Any thread may call these.
  void rename(std::string name);
  [[nodiscard]] std::string name() const;

 private:
  mutable std::mutex mutex_;
  std::string name_;
};

struct Descriptor {
  void take(SequenceNumber next) {
    sequence = next;
    id = next.id();
  }
  // "on MPI_COMM_WORLD, sequence number 3"
  [[nodiscard]] std::string place() const;

  std::shared_ptr<TeamState> team;  // null for an event, which completes as soon as it is posted
  SequenceNumber sequence;
  OperationId id{};
  const char* function = nullptr;  // if the program knows the call by another name than the collective's
  bool persistent = false;
  bool may_wait_forever = false;  // no wait is long enough to be a stall
  Shape shape;
  Type type{};  // both only for reductions
  Op op{};
  Layout send;
  Layout receive;
};

enum class HeldId : std::uint32_t { none = ~std::uint32_t{0} };

struct StepState {
  enum class Phase : std::uint8_t { blocked, listening, transferring, done };

  std::uint32_t waits = 0;
  HeldId held = HeldId::none;  // frames that came before this receive started
  std::uint64_t received = 0;
  Clock::time_point started;  // only for a timeline
  Phase phase = Phase::blocked;
};

struct Scratch {
  std::unique_ptr<std::byte[]> memory;  // NOLINT(*-avoid-c-arrays): left uninitialised
  std::uint64_t bytes = 0;
};

// What the watchdog keeps of an operation.
struct StallState {
  bool has_moved = true;  // since it last looked
  bool is_reported = false;
  Clock::time_point quiet_since;
  Clock::time_point next_check;
  Clock::time_point next_inquiry;
};

// The client owns it, and touches only pending(), arrived() and `awaited` between posting and completion.
struct Operation : Descriptor {
  [[nodiscard]] bool pending() const { return in_flight.load(std::memory_order_acquire); }
  [[nodiscard]] bool arrived(int block) {
    return std::atomic_ref(block_steps[block]).load(std::memory_order_acquire) == 0;
  }

  [[nodiscard]] int rank() const { return team->topology.rank; }
  [[nodiscard]] const Step& step(StepId id) const { return (*schedule)[id]; }
  [[nodiscard]] Peer peer(int team_rank) const { return (*team->peers)[team_rank]; }
  [[nodiscard]] Envelope envelope(FrameKind kind, const Step& send, std::uint64_t offset) const {
    return {kind, rank(), send.message, id, signature, send.bytes, offset};
  }
  // The most whole elements that fit.
  [[nodiscard]] std::uint64_t whole(std::uint64_t bytes) const {
    return shape.element == 1 ? bytes : bytes - bytes % shape.element;
  }

  // Set by the client.
  std::atomic<bool> in_flight = false;  // the engine's last touch is to clear it
  Operation* after = nullptr;           // must complete first
  std::vector<std::uint32_t>
      block_steps;  // if not empty: for each receive block, 1 and the steps that still use it
  bool timed = false;
  std::atomic<bool> awaited =
      false;  // a hint, set at any time: a thread waits for this and does nothing else

  // Results.
  std::optional<Error> error;
  Clock::time_point finished_at;

  // The engine's.
  std::shared_ptr<const Schedule> schedule;  // a persistent operation keeps it
  Signature signature;
  Reducer reducer;
  std::vector<StepState> steps;
  std::uint32_t running = 0;  // started steps, and anything else that may still touch the operation
  Scratch scratch;
  StallState stall;
  std::optional<std::uint32_t> slot;  // its name to an engine in another process
  std::vector<Operation*> followers;
  Operation* next_posted = nullptr;
};

inline Error cancelled() { return {SIDELANE_CANCELLED, "the operation was cancelled"}; }

// What an engine tells its owner as it happens. None of it may call the engine.
class Listener {
 public:
  // For the user. `about` may be null.
  virtual void on_note(const Operation* about, const std::string& text);
  virtual void on_block(Operation& /*operation*/, int /*block*/) {}
  virtual void on_finish(Operation& /*operation*/) {}

 protected:
  ~Listener() = default;
};

struct StepRef {
  Operation* operation = nullptr;
  StepId id = 0;

  [[nodiscard]] const Step& step() const { return operation->step(id); }
  [[nodiscard]] StepState& state() const { return operation->steps[id]; }
  [[nodiscard]] Peer peer() const { return operation->peer(step().peer); }
};

}  // namespace sidelane::core
