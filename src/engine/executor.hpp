// Runs any number of schedules at once. It never blocks, and is used by one thread at a time.
#pragma once

#include "engine/matcher.hpp"
#include "engine/scratch_pool.hpp"
#include "engine/sender.hpp"

namespace sidelane::core {

class Executor final : TransportEvents {
 public:
  Executor(Network& network, RankMemory& memory, Selection selection);

  // Does the steps that are ready and cheap, or makes the operation follow its `after`.
  void start(Operation& operation);
  // Fails an operation that is in flight. It completes once no transfer uses its buffers.
  void cancel(Operation& operation);
  // Does a bounded amount of work, and returns whether there was any.
  bool progress();

  // Whether progress() is owed: to an operation, or to frames that have not left.
  [[nodiscard]] bool busy() const;
  // Whether anything that a client can wait for has happened since the last call.
  bool take_news() { return std::exchange(tracker_.has_news, false); }

  // Asks after the peers that operations are waiting for.
  void probe_peers();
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

  void begin(Operation& operation, const std::optional<Error>& inherited);
  void prepare(Operation& operation);
  bool settle();
  void run(StepRef step);
  bool run_local_slice();
  void finish(Operation& operation);
  void for_each_step(StepState::Phase phase, FunctionRef<void(StepRef)> visit);

  Network& network_;
  Selection selection_;
  Tracker tracker_;
  DataPath data_;
  Outbox outbox_;
  Sender sender_;
  Receiver receiver_;
  Matcher matcher_;
  ScratchPool scratch_;
  Fifo<LocalWork> local_work_;
  std::size_t open_ = 0;
};

}  // namespace sidelane::core
