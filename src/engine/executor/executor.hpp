// Runs any number of schedules at once. It never waits for a peer, and is used by one thread at a time.
#pragma once

#include "engine/executor/scratch_pool.hpp"
#include "engine/executor/sender.hpp"
#include "engine/watchdog/watchdog.hpp"

namespace sidelane::core {

class Executor final : TransportEvents {
 public:
  struct Options {
    Selection selection;
    StallLimits stalls;
    Timeline* timeline = nullptr;
  };

  Executor(Network& network, RankMemory& memory, Listener& listener, Options options);
  Executor(const Executor&) = delete;
  ~Executor() { network_.disconnect(); }  // which may be using our memory

  // Gives the operation its schedule, as start() would.
  void plan(Operation& operation) const;
  // Does the steps that are ready and cheap, or makes the operation follow its `after`.
  void start(Operation& operation);
  // In place of start(): fails the operation and tells its peers.
  void refuse(Operation& operation, const Error& error);
  // Fails an operation that is in flight. It completes once no transfer uses its buffers.
  void cancel(Operation& operation);
  // Does a bounded amount of work, and returns whether there was any.
  bool progress();
  // Looks for stalls and lost peers. To be called every watch_interval.
  void watch(Clock::time_point now);

  // Whether progress() is owed: to an operation, or to frames that have not left.
  [[nodiscard]] bool busy() const;
  // Whether anything that a client can wait for has happened since the last call.
  bool take_completions() { return std::exchange(tracker_.has_completions, false); }

  // Cancels everything and closes the network, waiting for peers no longer than `deadline`.
  void close(Clock::time_point deadline);

 private:
  struct LocalWork {
    StepRef step;
    std::uint64_t done = 0;
  };

  void on_frame(Peer from, std::span<const std::byte> frame) override;
  void on_signal(Token signal) override { receiver_.on_signal(signal); }
  void on_written(Token cookie) override { sender_.on_written(cookie); }
  void on_lost(Peer peer, const std::string& reason) override;
  void on_cut_off(Peer peer, const std::string& reason) override;

  void begin(Operation& operation, const std::optional<Error>& initial_error);
  bool settle();
  void run(StepRef step);
  bool run_local_slice();
  void finish(Operation& operation);
  void fail_steps(Peer peer, StepState::Phase phase);
  void end_all(const Error& error);

  Network& network_;
  Listener& listener_;
  Selection selection_;
  DependencyTracker tracker_;
  DataPath data_;
  Outbox outbox_;
  Sender sender_;
  Receiver receiver_;
  Matcher matcher_;
  Watchdog watchdog_;
  ScratchPool scratch_;
  Fifo<LocalWork> local_work_;
  std::size_t open_ = 0;
  std::optional<Error> ended_;  // what every operation gets once the network is severed
};

}  // namespace sidelane::core
