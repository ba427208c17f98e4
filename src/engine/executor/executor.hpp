// Runs any number of schedules at once, on the message layer. It never waits for a peer, and is used by one
// thread at a time.
#pragma once

#include <unordered_map>

#include "engine/executor/loopback.hpp"
#include "engine/watchdog/watchdog.hpp"

namespace sidelane::core {

// If a method throws, the executor may only be aborted or destroyed.
class Executor final : MessageUser {
 public:
  struct Options {
    StallLimits stalls;
    Timeline* timeline = nullptr;
    std::uint64_t eager_budget = default_eager_budget;  // the same on all ranks
    bool keeps_registrations = false;                   // of a persistent operation, until retire()
    ChunkPool* chunks = nullptr;  // in place of staging memory of its own; remote memory needs it
  };

  Executor(Network& network, RankMemory& memory, Listener& listener, Options options);
  Executor(const Executor&) = delete;
  ~Executor() { messages_.disconnect(); }  // first, since the network may be using scratch space

  // Gives the operation its schedule, as start() would.
  static void plan(Operation& operation);
  // Does the steps that are ready and cheap, or makes the operation follow its `after`.
  void start(Operation& operation);
  // In place of start(): fails the operation and tells its peers.
  void refuse(Operation& operation, const Error& error);
  // Fails an operation that is in flight. It completes once no transfer uses its buffers.
  void cancel(Operation& operation);
  // A persistent operation that is not in flight will not start again.
  void retire(const Operation& operation) { registered_.erase(&operation); }
  // For a triggered operation in flight: the card has moved on, or has failed.
  void advance_triggered(Operation& operation, bool is_done);
  static void fail_triggered(Operation& operation, const Error& error);
  // For one that is over: tells its peers so.
  void tell_finished(const Operation& operation);
  // Does a bounded amount of work, and returns whether there was any.
  bool progress();
  // Looks for stalls and lost peers. To be called every watch_interval.
  void watch(Clock::time_point now, RankState rank = RankState::running);

  // Whether progress() is owed: to an operation, or to frames that have not left.
  [[nodiscard]] bool busy() const;
  // Whether anything that a client can wait for has happened since the last call.
  bool take_completions() { return std::exchange(tracker_.has_completions, false); }
  // The memory that frames take before they reach their place.
  [[nodiscard]] std::uint64_t unexpected_bytes() const {
    return messages_.unexpected_bytes() + (pipeline_ ? pipeline_->copied_bytes() : 0);
  }
  // Scratch space that is kept for later operations.
  [[nodiscard]] std::uint64_t cached_bytes() const { return scratch_.kept_bytes(); }
  void drop_cache() { scratch_.trim(); }
  // Set once it has aborted. A transfer of remote memory may then outlast its operation.
  [[nodiscard]] const std::optional<Error>& failure() const { return ended_; }

  // For a caller that must not wait in close(): it cancels, and calls progress() for as long as any is owed.
  void cancel_all();
  [[nodiscard]] bool is_owed() const { return busy() || (!ended_ && messages_.awaits_confirmation()); }

  // Cancels everything and closes the network, waiting for peers no longer than `deadline`.
  void close(Clock::time_point deadline);
  // Disconnects, and fails all operations, now and later. It allocates nothing.
  void abort(const Error& error);

 private:
  struct LocalWork {
    StepState* step = nullptr;
    std::uint64_t done = 0;
  };
  // What a persistent operation keeps between its starts.
  struct Registered {
    Scratch scratch;
    Regions regions;
  };

  std::byte* address(Message& message) override;
  Region* region_of(Message& message) override;
  void read(Message& send, std::uint64_t offset, std::span<std::byte> into) override;
  void write(Message& receive, std::uint64_t offset, std::span<const std::byte> data) override;
  void start_read(Message& send, std::uint64_t offset, std::span<std::byte> chunk,
                  Continuation&& done) override;
  void expect_chunk(Message& receive, std::uint64_t offset, std::uint64_t bytes) override;
  void write_chunk(Message& receive, std::uint64_t offset, std::span<std::byte> chunk,
                   Continuation&& done) override;
  void write_frame(Message& receive, std::uint64_t offset, std::span<const std::byte> data,
                   Continuation&& done) override;
  void on_complete(Message& message) override;
  void on_error(MessageContext& context, const Error& error) override;
  Message* find_receive(MessageContext& context, const Envelope& envelope) override;
  bool is_late(Peer from, const Envelope& envelope) override;
  void on_control(Peer from, std::span<const std::byte> frame) override { watchdog_.on_frame(from, frame); }
  void on_peer_lost(Peer peer, const Error& error, bool is_cut_off) override;

  Execution* admit(Operation& operation);
  Execution& execution_of(Operation& operation);
  void begin(Execution& execution, const std::optional<Error>& initial_error);
  void take_memory(Execution& execution);
  void give_back_memory(Execution& execution);
  [[nodiscard]] bool keeps_registrations_for(const Operation& operation) const {
    return keeps_registrations_ && operation.persistent;
  }
  Continuation as_deposit(StepState& step, Continuation done);
  void end_deposit(StepState& step);
  void fail_for_lost_peer(Execution& execution);
  bool settle();
  void run(StepState& step);
  bool run_local_slice();
  bool divide_slice();
  void withdraw(Execution& execution);
  void finish(Execution& execution);
  void complete(Operation& operation, const std::optional<Error>& error);

  const Network& network_;
  Listener& listener_;
  bool keeps_registrations_;
  std::unordered_map<const Operation*, Registered> registered_;
  std::list<Execution> executions_;
  std::list<Execution> spare_;  // so that a repeated call allocates nothing
  History history_;
  DependencyTracker tracker_;
  DataPath data_;
  std::unique_ptr<TransferPipeline> pipeline_;  // only with a pool of chunks
  MessageLayer messages_;
  Loopback loopback_;
  Watchdog watchdog_;
  ScratchPool scratch_;
  Fifo<LocalWork> local_work_;  // long copies and reductions, which take turns by the slice
  Fifo<Execution*> divisions_;  // averages whose steps are all done
  std::size_t running_ = 0;
  bool has_reported_late_message_ = false;
  std::optional<Error> ended_;  // what every operation gets once the network is disconnected
};

}  // namespace sidelane::core
