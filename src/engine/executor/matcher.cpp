#include "engine/executor/matcher.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"

namespace sidelane::core {
namespace {

using Phase = StepState::Phase;

bool names_its_origin(std::uint64_t status) {
  return status == SIDELANE_MISMATCH || status == SIDELANE_PEER_FAILED || status == SIDELANE_TIMED_OUT;
}

std::optional<Error> disagreement(const Operation& operation, const Envelope& envelope,
                                  std::optional<StepId> receive) {
  if (envelope.signature != operation.signature)
    return unlike_calls(envelope.from, envelope.signature, operation.rank(), operation.signature);
  const std::uint64_t expected = receive ? operation.step(*receive).bytes : 0;
  if (receive && envelope.length == expected) return std::nullopt;
  return unlike_sizes(operation.signature, envelope.from, envelope.length, operation.rank(), expected);
}

}  // namespace

void Matcher::hold(HeldId& list, Peer peer, std::span<const std::byte> frame) {
  if (free_held_.empty()) {
    free_held_.push_back(HeldId{static_cast<std::uint32_t>(held_.size())});
    held_.emplace_back();
  }
  UnexpectedMessage& held = held_[static_cast<std::size_t>(free_held_.back())];
  held.next = std::exchange(list, free_held_.back());
  free_held_.pop_back();
  held.peer = peer;
  held.frame.assign(frame.begin(), frame.end());
}

// In any order: each frame carries its offset.
void Matcher::take_each(HeldId& list, const auto& use) {
  constexpr std::size_t buffers_kept = 128;
  for (HeldId id = std::exchange(list, HeldId::none); id != HeldId::none;) {
    UnexpectedMessage& held = held_[static_cast<std::size_t>(id)];
    use(held.peer, std::span<const std::byte>(held.frame));
    if (static_cast<std::size_t>(id) >= buffers_kept) held.frame = std::vector<std::byte>();
    free_held_.push_back(std::exchange(id, held.next));
  }
}

void Matcher::open(Operation& operation) {
  MatchEntry& meeting = meetings_[operation.id];
  if (meeting.operation != nullptr) reject("two operations in flight have one sequence number");
  meeting.operation = &operation;
  if (meeting.failure) tracker_.fail(operation, *meeting.failure);
  take_each(meeting.held, [&](Peer peer, auto frame) { dispatch(meeting, peer, frame); });
}

void Matcher::close(const Operation& operation) {
  const auto found = meetings_.find(operation.id);
  if (operation.error) {
    found->second = {nullptr, HeldId::none, operation.error};
  } else {
    meetings_.erase(found);
    history_.add(operation);
  }
}

Operation* Matcher::find_open(OperationId id) {
  const auto found = meetings_.find(id);
  return found == meetings_.end() ? nullptr : found->second.operation;
}

const Error* Matcher::find_failure(OperationId id) {
  const auto found = meetings_.find(id);
  return found == meetings_.end() || !found->second.failure ? nullptr : &*found->second.failure;
}

void Matcher::listen(StepRef step) {
  step.state().phase = Phase::listening;
  take_each(step.state().held, [&](Peer /*peer*/, auto frame) { deliver(step, frame); });
  const Error* loss = outbox_.loss(step.peer());
  if (loss != nullptr && step.state().phase == Phase::listening) tracker_.fail(step, *loss);
}

void Matcher::on_frame(Peer peer, std::span<const std::byte> frame) {
  const OperationId id = decode<Envelope>(frame).operation;
  const auto [meeting, is_new] = meetings_.try_emplace(id);
  const History::Finished* finished = is_new ? history_.find(id) : nullptr;
  if (finished == nullptr) return dispatch(meeting->second, peer, frame);
  meetings_.erase(meeting);
  if (decode<Envelope>(frame).kind != FrameKind::abort) on_stray(*finished, peer, frame);
}

// We have finished without this message. It is too late for an error here, and may be for the sender too.
void Matcher::on_stray(const History::Finished& finished, Peer peer, std::span<const std::byte> frame) {
  const auto envelope = decode<Envelope>(frame);
  const Error error =
      envelope.signature != finished.signature
          ? unlike_calls(envelope.from, envelope.signature, finished.rank, finished.signature)
          : unlike_sizes(finished.signature, envelope.from, envelope.length, finished.rank, 0);
  if (envelope.offset == 0) outbox_.send_abort(finished.id, finished.rank, error, peer);
  refuse(peer, frame);
  if (!std::exchange(has_reported_stray_, true))
    listener_.on_note(nullptr,
                      fmt::format("ranks disagree on a call that has returned here: {}", error.what()));
}

void Matcher::dispatch(MatchEntry& meeting, Peer peer, std::span<const std::byte> frame) {
  const auto envelope = decode<Envelope>(frame);
  if (envelope.kind == FrameKind::abort) return on_abort(meeting, envelope, frame.subspan(sizeof envelope));
  Operation* operation = meeting.operation;
  if (operation == nullptr)
    return meeting.failure ? pass_on(*meeting.failure, peer, frame) : hold(meeting.held, peer, frame);

  if (!operation->error) {
    const std::optional<StepId> receive = operation->schedule->find_receive(envelope.from, envelope.message);
    const auto fault = disagreement(*operation, envelope, receive);
    if (!fault) {
      const StepRef step{operation, *receive};
      return step.state().phase == Phase::blocked ? hold(step.state().held, peer, frame)
                                                  : deliver(step, frame);
    }
    tracker_.fail(*operation, *fault);
  }
  if (operation->error && envelope.offset == 0)
    outbox_.send_abort(*operation, peer);  // it may not be in our schedule
  refuse(peer, frame);
}

void Matcher::deliver(StepRef step, std::span<const std::byte> frame) {
  if (step.state().phase != Phase::listening) return;
  const auto envelope = decode<Envelope>(frame);
  const std::span<const std::byte> body = frame.subspan(sizeof envelope);
  if (envelope.kind == FrameKind::offer) {
    const Error* loss = outbox_.loss(step.peer());
    loss != nullptr ? tracker_.fail(step, *loss) : receiver_.on_offer(step, decode<RequestToSend>(body));
  } else if (envelope.offset <= envelope.length && body.size() <= envelope.length - envelope.offset &&
             step.operation->whole(body.size()) == body.size()) {
    receiver_.on_data(step, envelope.offset, body);
  }
}

void Matcher::on_abort(MatchEntry& meeting, const Envelope& envelope, std::span<const std::byte> text) {
  const std::string reason = printable({reinterpret_cast<const char*>(text.data()), text.size()});
  const int from = envelope.from;
  const Error error = names_its_origin(envelope.offset)
                          ? Error(static_cast<sidelane_status>(envelope.offset), reason)
                          : Error(SIDELANE_PEER_FAILED, fmt::format("on rank {}: {}", from, reason));
  if (meeting.operation != nullptr) return tracker_.fail(*meeting.operation, error);
  if (!meeting.failure) meeting.failure = error;
  take_each(meeting.held, [&](Peer peer, auto frame) { pass_on(*meeting.failure, peer, frame); });
}

// The sender may not have heard why. If the failure was our own, it has.
void Matcher::pass_on(const Error& failure, Peer peer, std::span<const std::byte> frame) {
  const auto envelope = decode<Envelope>(frame);
  if (envelope.kind == FrameKind::offer && names_its_origin(failure.status()))
    outbox_.send_abort(envelope.operation, 0, failure, peer);
  refuse(peer, frame);
}

void Matcher::refuse(Peer peer, std::span<const std::byte> frame) {
  if (decode<Envelope>(frame).kind != FrameKind::offer) return;
  outbox_.send(peer, Reply{.kind = FrameKind::refuse,
                           .sender = decode<RequestToSend>(frame.subspan(sizeof(Envelope))).sender});
}

void Matcher::withdraw(Operation& operation) {
  if (!operation.team) return;
  std::vector<int> peers;
  for (int rank = 0; !operation.schedule && rank < operation.team->topology.size(); ++rank) {
    if (rank != operation.rank()) peers.push_back(rank);  // any of them may be waiting
  }
  for (StepId id = 0; id < operation.steps.size(); ++id) {
    if (operation.step(id).has_peer()) peers.push_back(operation.step(id).peer);
  }
  std::sort(peers.begin(), peers.end());
  peers.erase(std::unique(peers.begin(), peers.end()), peers.end());
  for (const int rank : peers) outbox_.send_abort(operation, operation.peer(rank));

  for (StepId id = 0; id < operation.steps.size(); ++id) {
    take_each(operation.steps[id].held, [&](Peer peer, auto frame) { refuse(peer, frame); });
    if (operation.steps[id].phase == Phase::listening) tracker_.complete({&operation, id});
  }
}

}  // namespace sidelane::core
