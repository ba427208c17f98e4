// Finds out why operations have gone quiet.
//
// After a second, it has the transports probe the peers that an operation waits for, and compares the call
// with theirs. After the time that the settings give, one rank asks the whole team and reports. Ranks take
// their turn at that from the lowest up, and leave it to one that has asked them.
#pragma once

#include "engine/executor/matcher.hpp"

namespace sidelane::core {

// How often the engine's owner calls watch().
inline constexpr Clock::duration watch_interval = std::chrono::milliseconds(200);

// For a watch that has just ended. With very many operations one takes long, and must leave time for the
// work.
inline Clock::time_point next_watch_after(Clock::time_point began) {
  return began + std::max<Clock::duration>(watch_interval, 10 * (Clock::now() - began));
}

struct StallLimits {
  Clock::duration warn_after{};  // zero for never
  Clock::duration timeout{};
};

class Watchdog {
 public:
  Watchdog(Network& network, Outbox& outbox, Matcher& matcher, DependencyTracker& tracker, Listener& listener,
           StallLimits limits)
      : network_(network),
        outbox_(outbox),
        matcher_(matcher),
        tracker_(tracker),
        listener_(listener),
        limits_(limits) {}

  // Returns a failed operation that cannot end, because a peer does not answer for a transfer on its buffers.
  const Operation* watch(Clock::time_point now);
  void on_query(Peer from, std::span<const std::byte> frame);
  void on_answer(Peer from, std::span<const std::byte> frame);

 private:
  struct Inquiry {
    OperationId operation;
    Clock::time_point ends;
    std::vector<Answer> answers;  // by rank
  };
  struct PendingTimeout {
    OperationId operation;
    Error error;
  };

  void probe_peers(const Operation& operation, std::vector<bool>& probed);
  void check(Operation& operation);
  void ask(const Operation& operation, int rank, Query::Purpose purpose);
  void ask_all(const Operation& operation, Query::Purpose purpose);
  Answer answer_for(Operation& operation, const Envelope& envelope, Query::Purpose purpose);
  [[nodiscard]] Clock::duration limit_for(const Operation& operation) const;
  [[nodiscard]] bool is_due(const Operation& operation) const;
  Operation& first_stalled_with(Operation& operation);
  void conclude(const Inquiry& inquiry);
  void enforce(const PendingTimeout& timeout);
  void for_each_stalled_beside(const Operation& operation, FunctionRef<void(Operation&)> visit);

  Network& network_;
  Outbox& outbox_;
  Matcher& matcher_;
  DependencyTracker& tracker_;
  Listener& listener_;
  StallLimits limits_;
  Clock::time_point now_;
  Clock::time_point engine_quiet_since_;
  std::optional<Inquiry> inquiry_;
  std::optional<PendingTimeout> pending_timeout_;
};

}  // namespace sidelane::core
