#include "messaging/matcher.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"

namespace sidelane::core {
namespace {

bool names_its_origin(std::uint64_t status) {
  return status == SIDELANE_MISMATCH || status == SIDELANE_PEER_FAILED || status == SIDELANE_TIMED_OUT;
}

std::uint64_t cost_of(std::span<const std::byte> frame) {
  return FlowControl::cost(frame.size() - sizeof(Envelope));
}

}  // namespace

void Matcher::enqueue(UnexpectedQueue& queue, Peer peer, std::span<const std::byte> frame) {
  if (spare_.empty()) spare_.emplace_back();
  spare_.front().peer = peer;
  spare_.front().frame.assign(frame.begin(), frame.end());
  queue.splice(queue.end(), spare_, spare_.begin());
  unexpected_bytes_ += cost_of(frame);
}

// In the order of arrival.
void Matcher::take_each(UnexpectedQueue& queue, const auto& use) {
  constexpr std::size_t most_spare = 128;
  if (queue.empty()) return;
  for (UnexpectedQueue taken = std::exchange(queue, {}); !taken.empty();) {
    const std::span<const std::byte> frame = taken.front().frame;
    unexpected_bytes_ -= cost_of(frame);
    use(taken.front().peer, frame);
    spare_.size() < most_spare ? spare_.splice(spare_.begin(), taken, taken.begin()) : taken.pop_front();
  }
}

void Matcher::open(MessageContext& context) {
  MatchEntry& entry = entries_[context.id];
  if (entry.context != nullptr) reject("two operations in flight have one sequence number");
  entry.context = &context;
  if (const Error* failure = failures_.find(context.id)) user_.on_error(context, *failure);
  take_each(entry.unexpected, [&](Peer peer, auto frame) { match(context, peer, frame); });
}

void Matcher::close(const MessageContext& context) {
  entries_.erase(context.id);
  if (context.error) failures_.add(context.id, *context.error);
}

MessageContext* Matcher::find_open(ContextId id) {
  const auto found = entries_.find(id);
  return found == entries_.end() ? nullptr : found->second.context;
}

void Matcher::post(Message& receive) {
  receive.phase = Message::Phase::posted;
  take_each(receive.unexpected, [&](Peer /*peer*/, auto frame) { deliver(receive, frame); });
  const Error* loss = outbox_.loss(receive.peer);
  if (loss != nullptr && receive.awaits_frames()) user_.on_error(*receive.context, *loss);
}

void Matcher::withdraw(Message& message) {
  take_each(message.unexpected, [&](Peer peer, auto frame) { refuse(peer, frame); });
  if (message.awaits_frames()) user_.on_complete(message);
}

bool Matcher::on_frame(Peer peer, std::span<const std::byte> frame) {
  const auto envelope = decode<Envelope>(frame);
  const std::span<const std::byte> body = frame.subspan(sizeof envelope);
  if (envelope.kind == FrameKind::eager && !flow_.charge(peer, cost_of(frame))) return false;
  if (envelope.kind == FrameKind::request_to_send && decode<RequestToSend>(body).lacks_credit != 0)
    flow_.raise_limit(peer);

  if (envelope.kind == FrameKind::abort) {
    on_abort(peer, envelope, body);
  } else if (MessageContext* context = find_open(envelope.context)) {
    match(*context, peer, frame);
  } else if (const Error* failure = failures_.find(envelope.context)) {
    refuse_for(*failure, peer, frame);
  } else if (envelope.kind == FrameKind::data || user_.is_late(peer, envelope)) {
    refuse(peer, frame);  // data comes only when it is asked for, so it is never early
  } else {
    enqueue(entries_[envelope.context].unexpected, peer, frame);
  }
  return true;
}

void Matcher::match(MessageContext& context, Peer peer, std::span<const std::byte> frame) {
  const auto envelope = decode<Envelope>(frame);
  // The transport says who sent the frame. The rank that the frame names is only a claim.
  if (!context.has_member(envelope.from, peer)) return refuse(peer, frame);
  Message* receive = context.error ? nullptr : user_.find_receive(context, envelope);
  if (receive == nullptr) {
    if (context.error && envelope.offset == 0) outbox_.send_abort(context, peer);  // it may not have heard
    return refuse(peer, frame);
  }
  const bool is_early = receive->phase == Message::Phase::inactive && envelope.kind != FrameKind::data;
  is_early ? enqueue(receive->unexpected, peer, frame) : deliver(*receive, frame);
}

void Matcher::deliver(Message& receive, std::span<const std::byte> frame) {
  const Peer peer = receive.peer;
  if (receive.context->error) return refuse(peer, frame);
  if (!receiver_.on_frame(receive, frame)) {
    user_.on_error(*receive.context, {SIDELANE_PEER_FAILED,
                                      fmt::format("rank {} of the job sent a malformed frame", index(peer))});
    return refuse(peer, frame);
  }
  if (decode<FrameKind>(frame) == FrameKind::eager) flow_.release(peer, cost_of(frame));
}

void Matcher::on_abort(Peer peer, const Envelope& envelope, std::span<const std::byte> text) {
  const std::string reason = printable({reinterpret_cast<const char*>(text.data()), text.size()});
  const int from = envelope.from;
  const Error error = names_its_origin(envelope.offset)
                          ? Error(static_cast<sidelane_status>(envelope.offset), reason)
                          : Error(SIDELANE_PEER_FAILED, fmt::format("on rank {}: {}", from, reason));
  if (MessageContext* context = find_open(envelope.context)) {
    // A peer that has not opened the context does not know its own rank in it.
    if (context->has_member(from, peer) || context->peers.position(peer)) user_.on_error(*context, error);
    return;
  }
  if (user_.is_late(peer, envelope)) return;
  failures_.add(envelope.context, error);
  if (auto entry = entries_.extract(envelope.context))
    take_each(entry.mapped().unexpected, [&](Peer sender, auto frame) { refuse_for(error, sender, frame); });
}

// The sender may not have heard why. If the failure was our own, it has.
void Matcher::refuse_for(const Error& failure, Peer peer, std::span<const std::byte> frame) {
  const auto envelope = decode<Envelope>(frame);
  if (envelope.kind == FrameKind::request_to_send && names_its_origin(failure.status()))
    outbox_.send_abort(envelope.context, 0, failure, peer);
  refuse(peer, frame);
}

// Drops a frame, and gives the sender back its credit or its buffer.
void Matcher::refuse(Peer peer, std::span<const std::byte> frame) {
  const auto kind = decode<FrameKind>(frame);
  if (kind == FrameKind::eager) flow_.release(peer, cost_of(frame));
  if (kind != FrameKind::request_to_send) return;
  outbox_.send(peer, Reply{.kind = FrameKind::refuse,
                           .sender = decode<RequestToSend>(frame.subspan(sizeof(Envelope))).sender});
}

}  // namespace sidelane::core
