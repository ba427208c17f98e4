// One collective or message on one rank: what the client describes, and how it learns of the end.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "datatype/kernels.hpp"
#include "datatype/layout.hpp"
#include "engine/executor/plan_cache.hpp"
#include "engine/sequence.hpp"

namespace sidelane::core {

// A team as the engine knows it.
struct TeamState {
  // It copies the peers' table only if they need one.
  static std::shared_ptr<TeamState> of(PeerSpan peers, int rank, const Hosts& job, RouteTables& tables,
                                       Sharing sharing = Sharing::none);

  Topology topology;
  std::shared_ptr<const PeerSpan> peers;  // which keeps their table
  std::shared_ptr<const RouteTable> routes;

  // For the engine alone.
  const std::shared_ptr<const Schedule>& plan(const Shape& shape) {
    return plans_.get(shape, topology, *routes);
  }
  void forget_plans() { plans_ = {}; }

  // Any thread may call these.
  void rename(std::string name);
  [[nodiscard]] std::string name() const;

 private:
  PlanCache plans_;
  mutable std::mutex mutex_;
  std::string name_;
};

// A rank's message to itself has both ends in one engine, so they need an id each. They differ in this bit of
// the series.
inline constexpr std::uint64_t receives_from_itself = 1;

struct Descriptor {
  void take(SequenceNumber next) {
    sequence = next;
    id = next.id();
  }
  // "on MPI_COMM_WORLD, sequence number 3"
  [[nodiscard]] std::string place() const;
  [[nodiscard]] int rank() const { return team->topology.rank; }

  std::shared_ptr<TeamState> team;  // null for an event, which completes as soon as it is posted
  SequenceNumber sequence;
  ContextId id{};
  const char* function = nullptr;  // if the program knows the call by another name than the collective's
  bool persistent = false;
  bool may_wait_forever = false;  // no wait is long enough to be a stall
  Clock::duration timeout{};      // if not zero, in place of SIDELANE_TIMEOUT
  std::int64_t tag = 0;           // of a message, for reports; its series already follows from it
  Shape shape;
  Type type{};  // these three only for reductions
  Op op{};
  FloatMode float_mode{};  // in MPI the caller's; the native API promises to round to nearest
  bool divides = false;  // the executor turns the sums of an Op::avg into averages; otherwise the caller does
  Layout send;
  Layout receive;
};

// What the client may look at while an operation is in flight, and what it finds afterwards.
struct Completion {
  [[nodiscard]] bool pending() const { return in_flight.load(std::memory_order_acquire); }
  [[nodiscard]] bool arrived(int block) {
    return std::atomic_ref(block_steps[block]).load(std::memory_order_acquire) == 0;
  }

  std::atomic<bool> in_flight = false;  // the engine's last touch is to clear it
  // If not empty: for each receive block, 1 and the steps that still use it.
  std::vector<std::uint32_t> block_steps;
  // A hint, set at any time: a thread waits for this and does nothing else.
  std::atomic<bool> awaited = false;
  bool timed = false;
  bool is_triggered = false;  // a card runs it

  std::optional<Error> error;
  bool is_error_reported = false;  // by this rank or another, once for all calls
  Clock::time_point finished_at;   // if timed
};

struct Execution;

// The client owns it. Between posting and completion it changes nothing but `awaited`.
struct Operation : Descriptor, Completion {
  // Starts describing a call on the same team; the partitions and layouts are left empty.
  void describe(Collective collective) {
    persistent = false;
    divides = false;
    schedule.reset();
    block_steps.clear();
    send.clear();
    receive.clear();
    shape.collective = collective;
    shape.in_place = false;
    shape.accepts_less = false;
    shape.is_blocking = false;
    shape.root = 0;
    shape.element = 1;
    shape.send.clear();
    shape.receive.clear();
  }
  // The client's last step before posting.
  void arm(Operation* predecessor, bool is_awaited) {
    error.reset();
    after = predecessor;
    awaited.store(is_awaited, std::memory_order_relaxed);
    std::fill(block_steps.begin(), block_steps.end(), 1);
    in_flight.store(true, std::memory_order_relaxed);  // posting publishes it
  }

  Operation* after = nullptr;  // must complete first

  // The engine's.
  std::shared_ptr<const Schedule> schedule;  // a persistent operation keeps it
  Execution* execution = nullptr;            // the executor's state
  std::optional<std::uint32_t> slot;         // its name to an engine in another process
  Operation* next_posted = nullptr;          // in the progress driver's list
};

// For the exception being handled, which has ended an engine. It works without memory too.
Error engine_failure() noexcept;

inline Error cancelled() { return {SIDELANE_CANCELLED, "the operation was cancelled"}; }

// What an engine tells its owner as it happens. None of it may call the engine.
class Listener {
 public:
  // For the user. `about` may be null.
  virtual void on_note(const Operation* about, const std::string& text);
  virtual void on_block(Operation& /*operation*/, int /*block*/) {}
  // The owner is to start the steps of an operation that is triggered. What this throws fails the operation.
  virtual void on_trigger(Operation& /*operation*/) {}
  virtual void on_finish(Operation& /*operation*/) {}

 protected:
  ~Listener() = default;
};

}  // namespace sidelane::core
