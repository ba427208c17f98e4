// Finds out why operations have stalled.
//
// After a second, it has the transports probe the peers that an operation waits for, and compares the call
// with theirs. After the time that the settings give, one rank asks the whole team and reports. The lowest
// rank asks first, and a rank that has been asked leaves the report to the one that asked.
#pragma once

#include <unordered_set>

#include "engine/executor/dependency_tracker.hpp"
#include "engine/executor/history.hpp"
#include "engine/watchdog/diagnosis.hpp"
#include "messaging/message_layer.hpp"

namespace sidelane::core {

// How often the engine's owner calls watch().
inline constexpr Clock::duration watch_interval = std::chrono::milliseconds(200);

// For a watch that has just ended. With very many operations one takes long, and must leave time for the
// work.
inline Clock::time_point next_watch_after(Clock::time_point began) {
  return began + std::max<Clock::duration>(watch_interval, 10 * (Clock::now() - began));
}

// An engine in another process runs on while its job is suspended. That time is no stall.
enum class RankState { running, suspended };

class Watchdog {
 public:
  // Its envelope's tag is the rank that is asked, and its length all that the asker expects from that rank.
  struct Query {
    // A check goes to the peers that are waited for, and an inquiry to the whole team, as does word of its
    // report.
    enum class Purpose : std::uint64_t { check, inquiry, reported };

    Purpose purpose{};
    SequenceNumber sequence;
  };
  struct Answer {
    CallState state{};
    std::uint16_t is_reported = 0;
    std::int32_t rank = 0;  // of the team
    std::uint32_t operation_quiet_ms = 0;
    std::uint32_t engine_quiet_ms = 0;
  };

  Watchdog(MessageLayer& messages, std::list<Execution>& executions, const History& history,
           DependencyTracker& tracker, Listener& listener, StallLimits limits)
      : messages_(messages),
        outbox_(messages.outbox()),
        executions_(executions),
        history_(history),
        tracker_(tracker),
        listener_(listener),
        limits_(limits) {}

  // Returns a failed operation that cannot end, because a peer does not answer for a transfer on its buffers.
  const Execution* watch(Clock::time_point now, RankState rank);
  // Answers a question that the peer may ask too late.
  void tell_finished(const Operation& operation, Peer peer) {
    outbox_.send(peer, encode(Envelope{FrameKind::answer, 0, 0, operation.id}),
                 encode(Answer{.state = CallState::finished, .rank = operation.rank()}));
  }
  void on_frame(Peer from, std::span<const std::byte> frame);

 private:
  struct Inquiry {
    ContextId operation;
    Clock::time_point ends;
    std::vector<Answer> answers;  // by rank
  };
  struct PendingTimeout {
    ContextId operation;
    Error error;
  };

  Execution* find_open(ContextId id) { return static_cast<Execution*>(messages_.find_open(id)); }
  Clock::duration advance_clock(Clock::time_point now, RankState rank);
  void probe_peers(const Execution& execution, std::unordered_set<Peer>& probed);
  void inquire(Execution* due);
  void check(Execution& execution);
  void ask(const Execution& execution, int rank, Query::Purpose purpose);
  void ask_all(const Execution& execution, Query::Purpose purpose);
  void on_query(Peer from, const Envelope& envelope, const Query& query);
  [[nodiscard]] bool has_passed(ContextId id, SequenceNumber sequence) const;
  Answer answer_for(Execution& execution, const Envelope& envelope, Query::Purpose purpose);
  void on_answer(Peer from, ContextId id, const Answer& answer);
  [[nodiscard]] Clock::duration limit_for(const Execution& execution) const;
  [[nodiscard]] bool is_due(const Execution& execution) const;
  Execution& first_stalled_with(Execution& execution);
  void conclude(const Inquiry& inquiry);
  void enforce(const PendingTimeout& timeout);
  void for_each_stalled_beside(const Execution& execution, FunctionRef<void(Execution&)> visit);

  MessageLayer& messages_;
  Outbox& outbox_;
  std::list<Execution>& executions_;
  const History& history_;
  DependencyTracker& tracker_;
  Listener& listener_;
  StallLimits limits_;
  Clock::time_point now_;
  Clock::time_point engine_quiet_since_;
  Clock::duration suspended_for_{};
  std::optional<Inquiry> inquiry_;
  std::optional<PendingTimeout> pending_timeout_;
};

}  // namespace sidelane::core
