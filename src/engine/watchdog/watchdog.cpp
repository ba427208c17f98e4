#include "engine/watchdog/watchdog.hpp"

#include <algorithm>
#include <bit>

#include "base/error.hpp"

namespace sidelane::core {
namespace {

using namespace std::chrono_literals;
using Purpose = Watchdog::Query::Purpose;

constexpr Clock::duration probe_after = 400ms;
constexpr Clock::duration check_after = 1s;
constexpr Clock::duration longest_between_checks = 4s;
constexpr int checks_at_a_time = 8;
constexpr Clock::duration time_to_answer = 1s;
constexpr Clock::duration left_to_another = 3s;
constexpr Clock::duration head_start = 50ms;  // of a rank over one twice its number
constexpr Clock::duration time_to_let_go = 3s;
constexpr Clock::duration longest_between_watches = 600ms;  // more means that this process was suspended

std::uint32_t milliseconds(Clock::duration time) {
  return static_cast<std::uint32_t>(std::clamp<Clock::duration>(time, 0s, 1000h) / 1ms);
}

std::uint64_t bytes_between(const Execution& execution, int rank, Direction direction) {
  std::uint64_t bytes = 0;
  for (const Step& step : execution.schedule->steps()) {
    if (step.has_peer() && step.peer == rank && step.receives() == (direction == Direction::receive))
      bytes += step.bytes;
  }
  return bytes;
}

bool is_other_party(const Execution& execution, int rank) {
  return rank != execution.rank && execution.operation->shape.involves(rank);
}

// Until a broadcast's data tells them the root's size, ranks with unlike room expect unlike trees.
bool may_differ_in_tree(const Signature& a, const Signature& b) {
  return a.collective == Collective::bcast && a != b;
}

// A message stalls for want of its one peer, which says nothing of the team's other calls.
bool have_same_parties(const Operation& a, const Operation& b) {
  const auto peer = [](const Shape& shape) {
    return traits(shape.collective).is_message() ? shape.root : -1;
  };
  return a.team == b.team && peer(a.shape) == peer(b.shape);
}

}  // namespace

// When a suspension has just ended, returns how long it was.
Clock::duration Watchdog::advance_clock(Clock::time_point now, RankState rank) {
  const Clock::duration passed = now - std::exchange(now_, now);
  if (rank == RankState::suspended) {
    suspended_for_ += passed;
    inquiry_.reset();
    return {};
  }
  suspended_for_ += std::max<Clock::duration>(passed - longest_between_watches, 0s);
  return std::exchange(suspended_for_, {});
}

void Watchdog::probe_peers(const Execution& execution, std::unordered_set<Peer>& probed) {
  for (const StepState& step : execution.steps) {
    if (step.waits_for_peer() && probed.insert(step.peer).second) messages_.probe(step.peer);
  }
}

const Execution* Watchdog::watch(Clock::time_point now, RankState rank) {
  const Clock::duration suspended = advance_clock(now, rank);
  engine_quiet_since_ = std::min(engine_quiet_since_ + suspended, now);
  if (inquiry_) inquiry_->ends += suspended;
  // One watch late, so that the report is out before an error handler ends the job.
  if (pending_timeout_) enforce(*std::exchange(pending_timeout_, std::nullopt));

  const Execution* stuck = nullptr;
  Execution* due = nullptr;
  std::unordered_set<Peer> probed;
  int checks = 0;
  for (Execution& execution : executions_) {
    if (!execution.is_open()) continue;
    StallState& stall = execution.stall;
    stall.quiet_since = std::min(stall.quiet_since + suspended, now);
    if (std::exchange(execution.has_moved, false)) stall.quiet_since = engine_quiet_since_ = now;
    const Clock::duration quiet = now - stall.quiet_since;
    if (quiet < probe_after && limit_for(execution) >= probe_after) continue;
    probe_peers(execution, probed);
    if (execution.error) {
      if (quiet >= time_to_let_go && execution.transfers == 0) stuck = &execution;
      continue;
    }
    if (quiet >= check_after && now >= stall.next_check && checks++ < checks_at_a_time) check(execution);
    const auto age = [](const Execution& of) {
      return std::pair(of.stall.quiet_since, of.operation->sequence.number);
    };
    if (is_due(execution) && (due == nullptr || age(execution) < age(*due))) due = &execution;
  }
  if (rank == RankState::running) inquire(due);
  return now - engine_quiet_since_ >= watch_interval ? stuck : nullptr;
}

// Ends the inquiry that is under way, or starts one. `due` may be null.
void Watchdog::inquire(Execution* due) {
  if (inquiry_) {
    const auto is_silent = [](const Answer& answer) { return answer.state == CallState::silent; };
    if (now_ >= inquiry_->ends || std::none_of(inquiry_->answers.begin(), inquiry_->answers.end(), is_silent))
      conclude(*std::exchange(inquiry_, std::nullopt));
    return;
  }
  if (due == nullptr) return;
  const Execution& first = first_stalled_with(*due);
  if (!is_due(first)) return;
  inquiry_ = {first.id, now_ + time_to_answer, std::vector<Answer>(first.peers.size())};
  for (int rank = 0; rank < std::ssize(first.peers); ++rank) {
    if (!is_other_party(first, rank)) inquiry_->answers[rank].state = CallState::finished;
  }
  inquiry_->answers[first.rank] = {CallState::waiting, 0, first.rank,
                                   milliseconds(now_ - first.stall.quiet_since),
                                   milliseconds(now_ - engine_quiet_since_)};
  ask_all(first, Purpose::inquiry);
}

// Ranks that disagree may each wait for a message that the other never sends.
void Watchdog::check(Execution& execution) {
  execution.stall.next_check = now_ + std::min(now_ - execution.stall.quiet_since, longest_between_checks);
  std::unordered_set<Peer> asked;
  for (const StepState& step : execution.steps) {
    // Queries must not pile up behind a peer that takes no frames.
    if (step.waits_for_peer() && asked.insert(step.peer).second && outbox_.is_clear(step.peer))
      ask(execution, step.step->peer, Purpose::check);
  }
}

void Watchdog::ask(const Execution& execution, int rank, Purpose purpose) {
  const std::uint64_t expected =
      purpose == Purpose::check ? bytes_between(execution, rank, Direction::receive) : 0;
  const Envelope envelope{FrameKind::query, execution.rank,      static_cast<std::uint32_t>(rank),
                          execution.id,     execution.signature, expected};
  outbox_.send(execution.peers[rank], encode(envelope),
               encode(Query{purpose, execution.operation->sequence}));
}

void Watchdog::ask_all(const Execution& execution, Purpose purpose) {
  for (int rank = 0; rank < std::ssize(execution.peers); ++rank) {
    if (is_other_party(execution, rank)) ask(execution, rank, purpose);
  }
}

void Watchdog::on_frame(Peer from, std::span<const std::byte> frame) {
  const auto envelope = decode<Envelope>(frame);
  const std::span<const std::byte> body = frame.subspan(sizeof envelope);
  envelope.kind == FrameKind::query ? on_query(from, envelope, decode<Query>(body))
                                    : on_answer(from, envelope.context, decode<Answer>(body));
}

// An operation that follows another may start after later ones of its series.
bool Watchdog::has_passed(ContextId id, SequenceNumber sequence) const {
  return history_.has_passed(sequence) &&
         std::none_of(executions_.begin(), executions_.end(), [&](const Execution& execution) {
           return execution.state == Execution::State::deferred && execution.operation->id == id;
         });
}

void Watchdog::on_query(Peer from, const Envelope& envelope, const Query& query) {
  const auto own_rank = static_cast<int>(envelope.tag);
  const auto abort = [&](const Error& error) { outbox_.send_abort(envelope.context, own_rank, error, from); };
  if (const Error* failure = messages_.find_failure(envelope.context)) return abort(*failure);

  Answer answer{CallState::absent};
  if (Execution* execution = find_open(envelope.context)) {
    if (!execution->has_member(envelope.from, from)) return;
    // The engine waits for its own rank's memory. It is as silent as that rank, so that the report names it.
    if (execution->transfers > 0 && !execution->has_moved && query.purpose == Purpose::inquiry &&
        now_ - execution->stall.quiet_since >= probe_after)
      return;
    if (!execution->error) answer = answer_for(*execution, envelope, query.purpose);
    if (execution->error) return abort(*execution->error);
  } else if (const History::Finished* finished = history_.find(envelope.context)) {
    const auto theirs = std::bit_cast<Signature>(envelope.signature);
    if (!theirs.agrees_with(finished->signature))
      return abort(unlike_calls(envelope.from, theirs, own_rank, finished->signature));
    answer.state = may_differ_in_tree(theirs, finished->signature) ? CallState::waiting : CallState::finished;
  } else if (has_passed(envelope.context, query.sequence)) {
    answer.state = CallState::passed;
  }
  answer.rank = own_rank;
  if (query.purpose != Purpose::reported)
    outbox_.send(from, encode(Envelope{FrameKind::answer, 0, 0, envelope.context}), encode(answer));
}

Watchdog::Answer Watchdog::answer_for(Execution& execution, const Envelope& envelope, Purpose purpose) {
  const int asker = envelope.from;
  const auto theirs = std::bit_cast<Signature>(envelope.signature);
  if (!theirs.agrees_with(execution.call())) {
    tracker_.fail(execution, unlike_calls(asker, theirs, execution.rank, execution.call()));
  } else if (purpose == Purpose::check) {
    const std::uint64_t sent = bytes_between(execution, asker, Direction::send);
    if (!may_differ_in_tree(theirs, execution.call()) &&
        (!theirs.fits(sent, envelope.length) || (sent == 0 && envelope.length > 0)))
      tracker_.fail(execution, unlike_sizes(execution.call(), execution.rank, sent, asker, envelope.length));
  } else {
    if (inquiry_ && inquiry_->operation == execution.id && asker < execution.rank) inquiry_.reset();
    for_each_stalled_beside(execution, [&](Execution& other) {
      other.stall.next_inquiry = now_ + left_to_another;
      other.stall.is_reported |= purpose == Purpose::reported;
    });
  }
  return {CallState::waiting, static_cast<std::uint16_t>(execution.stall.is_reported), 0,
          execution.has_moved ? 0 : milliseconds(now_ - execution.stall.quiet_since),
          milliseconds(now_ - engine_quiet_since_)};
}

void Watchdog::on_answer(Peer from, ContextId id, const Answer& answer) {
  Execution* execution = find_open(id);
  if (execution == nullptr || execution->error || answer.state > CallState::finished ||
      !execution->has_member(answer.rank, from))
    return;
  execution->stall.is_reported |= answer.is_reported != 0;
  if (inquiry_ && inquiry_->operation == id) inquiry_->answers[answer.rank] = answer;
  if (answer.state != CallState::finished && answer.state != CallState::passed) return;

  // All frames that the peer had for this call came before its answer, and it will take none.
  for (StepState& step : execution->steps) {
    if (step.peer != from || !step.waits_for_peer()) continue;
    if (execution->operation->is_triggered) step.phase = Message::Phase::done;
    if (answer.state == CallState::finished && step.awaits_frames())
      tracker_.fail(*execution, unlike_sizes(execution->call(), answer.rank, 0, execution->rank, step.bytes));
    // A write of the peer's may still be on its way, and one of ours may not have been reported yet.
    const bool is_hopeless = step.awaits_frames() || step.phase == Message::Phase::requested;
    if (answer.state == CallState::passed && is_hopeless) {
      tracker_.fail(*execution, {SIDELANE_MISMATCH,
                                 fmt::format("it was skipped, or ended long ago, by rank {}", answer.rank)});
    }
  }
}

Clock::duration Watchdog::limit_for(const Execution& execution) const {
  const auto or_never = [](Clock::duration limit) { return limit > 0s ? limit : Clock::duration::max(); };
  if (execution.operation->may_wait_forever) return Clock::duration::max();
  const StallLimits limits = limits_.with_timeout(execution.operation->timeout);
  return std::min(or_never(execution.stall.is_reported ? 0s : limits.warn_after), or_never(limits.timeout));
}

bool Watchdog::is_due(const Execution& execution) const {
  const Clock::duration delay =
      head_start * static_cast<int>(std::bit_width(static_cast<unsigned>(execution.rank)));
  return now_ >= execution.stall.next_inquiry &&
         now_ - execution.stall.quiet_since - delay >= limit_for(execution);
}

// The earliest call is the cause if those after it stall too, even where it went quiet a moment after them.
Execution& Watchdog::first_stalled_with(Execution& execution) {
  Execution* first = &execution;
  for_each_stalled_beside(execution, [&](Execution& other) {
    const bool is_soon_due = !other.error && now_ + 2 * watch_interval >= other.stall.next_inquiry &&
                             limit_for(other) <= limit_for(execution);
    if (is_soon_due && other.operation->sequence.number < first->operation->sequence.number) first = &other;
  });
  return *first;
}

void Watchdog::conclude(const Inquiry& inquiry) {
  Execution* execution = find_open(inquiry.operation);
  if (execution == nullptr || execution->error) return;
  std::vector<CallState> states;
  states.reserve(inquiry.answers.size());
  for (const Answer& answer : inquiry.answers) states.push_back(answer.state);
  const bool all_have_posted = *std::min_element(states.begin(), states.end()) >= CallState::waiting;
  Clock::duration quiet = now_ - execution->stall.quiet_since;
  for (const Answer& answer : inquiry.answers) {
    if (answer.state != CallState::waiting) continue;
    // If all have posted, it may only be queued behind other work.
    quiet = std::min<Clock::duration>(
        quiet, (all_have_posted ? answer.engine_quiet_ms : answer.operation_quiet_ms) * 1ms);
  }
  const Clock::duration limit = limit_for(*execution);
  if (quiet < limit) {
    if (limit != Clock::duration::max()) execution->stall.next_inquiry = now_ + (limit - quiet);
    return;
  }

  Diagnosis diagnosis(states, execution->peers, quiet, limits_.with_timeout(execution->operation->timeout));
  const Shape& shape = execution->operation->shape;
  if (traits(shape.collective).is_message() && shape.root == execution->rank) {
    diagnosis.text =
        fmt::format("no progress for {:.0f} s: rank {} never posted the other end of its message to itself",
                    seconds(quiet), shape.root);
  }
  listener_.on_note(execution->operation, diagnosis.text + diagnosis.outcome);
  ask_all(*execution, Purpose::reported);
  for_each_stalled_beside(*execution, [&](Execution& other) {
    other.stall.is_reported = true;
    if (diagnosis.fails) other.stall.next_inquiry = now_ + left_to_another;
  });
  if (diagnosis.fails) pending_timeout_ = {execution->id, {SIDELANE_TIMED_OUT, diagnosis.text}};
}

void Watchdog::enforce(const PendingTimeout& timeout) {
  const Execution* execution = find_open(timeout.operation);
  if (execution == nullptr) return;
  // A rank that is at fault would not pass the abort on.
  for (int rank = 0; rank < std::ssize(execution->peers); ++rank) {
    if (is_other_party(*execution, rank))
      outbox_.send_abort(execution->id, execution->rank, timeout.error, execution->peers[rank]);
  }
  for_each_stalled_beside(*execution, [&](Execution& other) { tracker_.fail(other, timeout.error); });
}

// One report speaks for the operation itself, and for the team's others that have been quiet about as long.
void Watchdog::for_each_stalled_beside(const Execution& execution, FunctionRef<void(Execution&)> visit) {
  for (Execution& other : executions_) {
    const bool is_alike = other.is_open() && have_same_parties(*other.operation, *execution.operation) &&
                          other.operation->timeout == execution.operation->timeout &&
                          !other.operation->may_wait_forever && !other.has_moved &&
                          other.stall.quiet_since <= execution.stall.quiet_since + check_after;
    if (&other == &execution || is_alike) visit(other);
  }
}

}  // namespace sidelane::core
