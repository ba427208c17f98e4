#include "engine/watchdog/watchdog.hpp"

#include <algorithm>
#include <bit>

#include "base/error.hpp"
#include "base/text.hpp"

namespace sidelane::core {
namespace {

using namespace std::chrono_literals;
using Phase = StepState::Phase;
using Purpose = Query::Purpose;
using State = Answer::State;

constexpr Clock::duration probe_after = 400ms;
constexpr Clock::duration check_after = 1s;
constexpr Clock::duration longest_between_checks = 4s;
constexpr int checks_at_a_time = 8;
constexpr Clock::duration time_to_answer = 1s;
constexpr Clock::duration left_to_another = 3s;
constexpr Clock::duration head_start = 50ms;  // of a rank over one twice its number
constexpr Clock::duration time_to_let_go = 3s;

std::uint32_t milliseconds(Clock::duration time) {
  return static_cast<std::uint32_t>(std::clamp<Clock::duration>(time, 0s, 1000h) / 1ms);
}

bool is_waited_for(const Operation& operation, StepId id) {
  const Phase phase = operation.steps[id].phase;
  return phase == Phase::listening || phase == Phase::transferring;
}

std::uint64_t bytes_between(const Operation& operation, int rank, Direction direction) {
  std::uint64_t bytes = 0;
  for (const Step& step : operation.schedule->steps()) {
    if (step.has_peer() && step.peer == rank && step.receives() == (direction == Direction::receive))
      bytes += step.bytes;
  }
  return bytes;
}

// Empty if no rank is in that state.
std::string ranks_in(State state, const Operation& operation, std::span<const Answer> answers) {
  std::vector<int> ranks;
  std::vector<int> of_job;
  for (int rank = 0; rank < std::ssize(answers); ++rank) {
    if (answers[rank].state != state) continue;
    ranks.push_back(rank);
    of_job.push_back(static_cast<int>(operation.peer(rank)));
  }
  if (ranks.empty()) return {};
  return format_ranks(ranks) + (ranks == of_job ? "" : fmt::format(" (the job's {})", format_ranks(of_job)));
}

// Empty if no rank is at fault.
std::string faults(const Operation& operation, std::span<const Answer> answers) {
  std::string text;
  for (const auto& [state, fault] :
       {std::pair(State::absent, "never posted by"), std::pair(State::silent, "no answer from"),
        std::pair(State::passed, "skipped, or long finished, by")}) {
    const std::string ranks = ranks_in(state, operation, answers);
    if (!ranks.empty()) text += fmt::format("{}{} {}", text.empty() ? "" : "; ", fault, ranks);
  }
  return text;
}

}  // namespace

const Operation* Watchdog::watch(Clock::time_point now) {
  now_ = now;
  // A turn late, so that the report is out before an error handler ends the job.
  if (pending_timeout_) enforce(*std::exchange(pending_timeout_, std::nullopt));

  const Operation* stuck = nullptr;
  Operation* due = nullptr;
  std::vector<bool> probed;
  int checks = 0;
  matcher_.for_each_open([&](Operation& operation) {
    StallState& stall = operation.stall;
    if (std::exchange(stall.has_moved, false)) stall.quiet_since = engine_quiet_since_ = now;
    const Clock::duration quiet = now - stall.quiet_since;
    if (quiet >= probe_after) probe_peers(operation, probed);
    if (operation.error) {
      if (quiet >= time_to_let_go && now - engine_quiet_since_ >= watch_interval) stuck = &operation;
      return;
    }
    if (quiet >= check_after && now >= stall.next_check && checks++ < checks_at_a_time) check(operation);
    const auto age = [](const Operation& of) { return std::pair(of.stall.quiet_since, of.sequence.number); };
    if (is_due(operation) && (due == nullptr || age(operation) < age(*due))) due = &operation;
  });

  if (due != nullptr) due = &first_stalled_with(*due);

  const auto is_silent = [](const Answer& answer) { return answer.state == State::silent; };
  if (inquiry_ && (now >= inquiry_->ends ||
                   std::none_of(inquiry_->answers.begin(), inquiry_->answers.end(), is_silent))) {
    conclude(*std::exchange(inquiry_, std::nullopt));
  } else if (!inquiry_ && due != nullptr && is_due(*due)) {
    inquiry_ = {due->id, now + time_to_answer, std::vector<Answer>(due->team->topology.size())};
    inquiry_->answers[due->rank()] = {State::waiting, 0, due->rank(),
                                      milliseconds(now - due->stall.quiet_since),
                                      milliseconds(now - engine_quiet_since_)};
    ask_all(*due, Purpose::inquiry);
  }
  return stuck;
}

void Watchdog::probe_peers(const Operation& operation, std::vector<bool>& probed) {
  probed.resize(network_.host_of().size());
  for (StepId id = 0; id < operation.steps.size(); ++id) {
    if (!is_waited_for(operation, id)) continue;
    const Peer peer = operation.peer(operation.step(id).peer);
    if (!probed[index(peer)] && outbox_.loss(peer) == nullptr) network_.route(peer).transport->probe(peer);
    probed[index(peer)] = true;
  }
}

// Ranks that disagree may each wait for a message that the other never sends.
void Watchdog::check(Operation& operation) {
  operation.stall.next_check = now_ + std::min(now_ - operation.stall.quiet_since, longest_between_checks);
  std::vector<bool> asked(operation.team->topology.size());
  for (StepId id = 0; id < operation.steps.size(); ++id) {
    const int rank = operation.step(id).peer;
    if (!is_waited_for(operation, id) || asked[rank]) continue;
    asked[rank] = true;
    if (outbox_.is_clear(operation.peer(rank)))
      ask(operation, rank, Purpose::check);  // or they would pile up
  }
}

void Watchdog::ask(const Operation& operation, int rank, Purpose purpose) {
  const std::uint64_t expected =
      purpose == Purpose::check ? bytes_between(operation, rank, Direction::receive) : 0;
  const Envelope envelope{FrameKind::query, operation.rank(),    static_cast<std::uint32_t>(rank),
                          operation.id,     operation.signature, expected};
  outbox_.send(operation.peer(rank), encode(envelope), encode(Query{purpose, operation.sequence}));
}

void Watchdog::ask_all(const Operation& operation, Purpose purpose) {
  for (int rank = 0; rank < operation.team->topology.size(); ++rank) {
    if (rank != operation.rank()) ask(operation, rank, purpose);
  }
}

void Watchdog::on_query(Peer from, std::span<const std::byte> frame) {
  const auto envelope = decode<Envelope>(frame);
  const auto query = decode<Query>(frame.subspan(sizeof envelope));
  const auto own_rank = static_cast<int>(envelope.message);
  const auto abort = [&](const Error& error) {
    outbox_.send_abort(envelope.operation, own_rank, error, from);
  };
  if (const Error* failure = matcher_.find_failure(envelope.operation)) return abort(*failure);

  Answer answer{matcher_.history().has_passed(query.sequence) ? State::passed : State::absent};
  if (Operation* operation = matcher_.find_open(envelope.operation)) {
    if (!operation->error) answer = answer_for(*operation, envelope, query.purpose);
    if (operation->error) return abort(*operation->error);
  } else if (const History::Finished* finished = matcher_.history().find(envelope.operation)) {
    if (finished->signature != envelope.signature)
      return abort(unlike_calls(envelope.from, envelope.signature, own_rank, finished->signature));
    answer.state = State::finished;
  }
  answer.rank = own_rank;
  if (query.purpose != Purpose::reported)
    outbox_.send(from, encode(Envelope{FrameKind::answer, 0, 0, envelope.operation}), encode(answer));
}

Answer Watchdog::answer_for(Operation& operation, const Envelope& envelope, Purpose purpose) {
  const int asker = envelope.from;
  if (envelope.signature != operation.signature) {
    tracker_.fail(operation, unlike_calls(asker, envelope.signature, operation.rank(), operation.signature));
  } else if (purpose == Purpose::check) {
    const std::uint64_t sent = bytes_between(operation, asker, Direction::send);
    if (sent != envelope.length)
      tracker_.fail(operation,
                    unlike_sizes(operation.signature, operation.rank(), sent, asker, envelope.length));
  } else {
    if (inquiry_ && inquiry_->operation == operation.id && asker < operation.rank()) inquiry_.reset();
    for_each_stalled_beside(operation, [&](Operation& other) {
      other.stall.next_inquiry = now_ + left_to_another;
      other.stall.is_reported |= purpose == Purpose::reported;
    });
  }
  const StallState& stall = operation.stall;
  return {State::waiting, stall.is_reported ? std::uint16_t{1} : std::uint16_t{0}, 0,
          stall.has_moved ? 0 : milliseconds(now_ - stall.quiet_since),
          milliseconds(now_ - engine_quiet_since_)};
}

void Watchdog::on_answer(Peer from, std::span<const std::byte> frame) {
  const auto answer = decode<Answer>(frame.subspan(sizeof(Envelope)));
  Operation* operation = matcher_.find_open(decode<Envelope>(frame).operation);
  if (operation == nullptr || operation->error || answer.state > State::finished || answer.rank < 0 ||
      answer.rank >= operation->team->topology.size() || operation->peer(answer.rank) != from)
    return;
  operation->stall.is_reported |= answer.is_reported != 0;
  if (inquiry_ && inquiry_->operation == operation->id) inquiry_->answers[answer.rank] = answer;

  // All that a finished peer has sent came before its answer.
  for (StepId id = 0; answer.state == State::finished && id < operation->steps.size(); ++id) {
    const Step& step = operation->step(id);
    if (operation->steps[id].phase == Phase::listening && step.peer == answer.rank)
      tracker_.fail(*operation,
                    unlike_sizes(operation->signature, answer.rank, 0, operation->rank(), step.bytes));
  }
}

Clock::duration Watchdog::limit_for(const Operation& operation) const {
  const auto or_never = [](Clock::duration limit) { return limit > 0s ? limit : Clock::duration::max(); };
  if (operation.may_wait_forever) return Clock::duration::max();
  return std::min(or_never(operation.stall.is_reported ? 0s : limits_.warn_after), or_never(limits_.timeout));
}

bool Watchdog::is_due(const Operation& operation) const {
  const Clock::duration turn =
      head_start * static_cast<int>(std::bit_width(static_cast<unsigned>(operation.rank())));
  return now_ >= operation.stall.next_inquiry &&
         now_ - operation.stall.quiet_since - turn >= limit_for(operation);
}

// The earliest call is the cause if those after it stall too, even where it went quiet a moment after them.
Operation& Watchdog::first_stalled_with(Operation& operation) {
  Operation* first = &operation;
  for_each_stalled_beside(operation, [&](Operation& other) {
    const bool is_soon_due = !other.error && now_ + 2 * watch_interval >= other.stall.next_inquiry &&
                             limit_for(other) <= limit_for(operation);
    if (is_soon_due && other.sequence.number < first->sequence.number) first = &other;
  });
  return *first;
}

void Watchdog::conclude(const Inquiry& inquiry) {
  Operation* operation = matcher_.find_open(inquiry.operation);
  if (operation == nullptr || operation->error) return;
  const std::string fault = faults(*operation, inquiry.answers);
  Clock::duration quiet = now_ - operation->stall.quiet_since;
  for (const Answer& answer : inquiry.answers) {
    if (answer.state != State::waiting) continue;
    // If all have posted, it may only be waiting its turn behind other work.
    quiet = std::min<Clock::duration>(
        quiet, (fault.empty() ? answer.engine_quiet_ms : answer.operation_quiet_ms) * 1ms);
  }
  const Clock::duration limit = limit_for(*operation);
  if (quiet < limit) {
    if (limit != Clock::duration::max()) operation->stall.next_inquiry = now_ + (limit - quiet);
    return;
  }

  const std::string diagnosis =
      fmt::format("no progress for {:.0f} s: {}; only waiting: {}", seconds(quiet),
                  fault.empty() ? "all ranks have posted it and answer, so suspect the network" : fault,
                  ranks_in(State::waiting, *operation, inquiry.answers));
  const bool fails = limits_.timeout > 0s && quiet >= limits_.timeout;
  listener_.on_note(operation, diagnosis + (fails ? ". It fails, as SIDELANE_TIMEOUT has passed."
                                            : limits_.timeout > 0s
                                                ? ". It goes on waiting."
                                                : ". It goes on waiting; SIDELANE_TIMEOUT would end it."));
  ask_all(*operation, Purpose::reported);
  for_each_stalled_beside(*operation, [&](Operation& other) {
    other.stall.is_reported = true;
    if (fails) other.stall.next_inquiry = now_ + left_to_another;
  });
  if (fails) pending_timeout_ = {operation->id, {SIDELANE_TIMED_OUT, diagnosis}};
}

void Watchdog::enforce(const PendingTimeout& timeout) {
  const Operation* operation = matcher_.find_open(timeout.operation);
  if (operation == nullptr) return;
  // A rank that is at fault would not pass the word on.
  for (int rank = 0; rank < operation->team->topology.size(); ++rank) {
    if (rank != operation->rank())
      outbox_.send_abort(operation->id, operation->rank(), timeout.error, operation->peer(rank));
  }
  for_each_stalled_beside(*operation, [&](Operation& other) { tracker_.fail(other, timeout.error); });
}

// One report speaks for the operation itself, and for the team's others that have been quiet about as long.
void Watchdog::for_each_stalled_beside(const Operation& operation, FunctionRef<void(Operation&)> visit) {
  matcher_.for_each_open([&](Operation& other) {
    const bool is_alike = other.team == operation.team && !other.may_wait_forever && !other.stall.has_moved &&
                          other.stall.quiet_since <= operation.stall.quiet_since + check_after;
    if (&other == &operation || is_alike) visit(other);
  });
}

}  // namespace sidelane::core
