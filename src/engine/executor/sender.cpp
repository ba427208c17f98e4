#include "engine/executor/sender.hpp"

#include "base/error.hpp"

namespace sidelane::core {

void Sender::start(StepRef step) {
  const Peer peer = step.peer();
  if (const Error* loss = outbox_.loss(peer)) return tracker_.fail(step, *loss);
  step.state().phase = StepState::Phase::transferring;
  const Route& route = network_.route(peer);
  if (step.step().bytes > route.eager_limit) return offer(step, route);

  std::uint64_t sent = 0;
  if (streams_[index(peer)].empty() && push_frames(step, sent)) return tracker_.complete(step);
  queue_stream(peer, outgoing_.insert({step, sent}));
}

void Sender::offer(StepRef step, const Route& route) {
  const Step& send = step.step();
  Outgoing outgoing{step, 0, data_.address(*step.operation, send.source())};
  RequestToSend offer{
      .source = RequestToSend::Source::frames_only,
      .is_awaited = static_cast<std::uint16_t>(step.operation->awaited.load(std::memory_order_relaxed))};
  if (route.reader != nullptr && outgoing.source != nullptr) {
    offer.source = RequestToSend::Source::direct;
    offer.memory = route.reader->describe(outgoing.source);
  } else if (route.writer != nullptr) {
    if (outgoing.source != nullptr &&
        route.writer->register_memory({outgoing.source, send.bytes}, Writer::Role::source,
                                      outgoing.registration)) {
      offer.source = RequestToSend::Source::direct;
    } else {
      outgoing.source = nullptr;
      if (staging_.usable(*route.writer, data_.memory())) offer.source = RequestToSend::Source::staged;
    }
  }
  outgoing.awaits_reply = true;
  outgoing.takes_grants = route.writer != nullptr && offer.source != RequestToSend::Source::frames_only;
  offer.sender = outgoing_.insert(std::move(outgoing));
  outbox_.send(step.peer(), encode(step.operation->envelope(FrameKind::offer, send, 0)), encode(offer));
}

// True once the last frame has gone.
bool Sender::push_frames(StepRef step, std::uint64_t& offset) {
  const Operation& operation = *step.operation;
  const Step& send = step.step();
  const Peer peer = step.peer();
  if (!outbox_.is_clear(peer)) return false;
  const Route& route = network_.route(peer);
  const std::uint64_t most = operation.whole(route.frame_bytes - sizeof(Envelope));
  const std::uint64_t pause_at = offset + slice_bytes;
  do {
    const Range part = send.source().slice(offset, most);
    std::byte* frame = route.transport->reserve(peer, sizeof(Envelope) + part.bytes);
    if (frame == nullptr) return false;
    const Envelope envelope = operation.envelope(FrameKind::data, send, offset);
    std::memcpy(frame, &envelope, sizeof envelope);
    if (part.bytes > 0) data_.read(operation, part, frame + sizeof envelope);
    route.transport->commit(peer, sizeof envelope + part.bytes);
    offset += part.bytes;
    step.operation->stall.has_moved = true;
  } while (offset < send.bytes && offset < pause_at);
  return offset == send.bytes;
}

void Sender::queue_stream(Peer peer, Token token) {
  if (streams_[index(peer)].empty()) streaming_.push_back(peer);
  streams_[index(peer)].push(token);
}

// True once the peer's queue is empty.
bool Sender::drain_streams(Peer peer, bool& moved) {
  Fifo<Token>& queue = streams_[index(peer)];
  for (; !queue.empty(); queue.pop()) {
    Outgoing* outgoing = outgoing_.find(queue.front());
    if (outgoing == nullptr || outgoing->answered) continue;
    const std::uint64_t before = outgoing->streamed;
    // A failed operation's receivers get an abort in place of the rest.
    outgoing->answered = outgoing->step.operation->error || push_frames(outgoing->step, outgoing->streamed);
    moved |= outgoing->answered || outgoing->streamed > before;
    if (!outgoing->answered) return false;
    end_if_over(queue.front(), *outgoing);
  }
  return true;
}

void Sender::on_reply(Peer from, const Reply& reply) {
  Outgoing* outgoing = outgoing_.find(reply.sender);
  if (outgoing == nullptr || outgoing->step.peer() != from || !outgoing->awaits_reply) return;
  const std::uint64_t bytes = outgoing->step.step().bytes;
  const std::uint64_t most = outgoing->source != nullptr ? bytes : StagingPool::chunk_bytes;
  if (reply.offset > bytes || reply.bytes > std::min(most, bytes - reply.offset)) return;

  outgoing->step.operation->stall.has_moved = true;
  outgoing->awaits_reply = reply.kind == FrameKind::grant;
  if (reply.kind == FrameKind::stream) {
    outgoing->streamed = reply.offset;
    queue_stream(from, reply.sender);
  } else if (reply.kind == FrameKind::grant) {
    if (!outgoing->takes_grants) return;
    ++outgoing->writes;
    const Token cookie = writes_.insert({reply.sender, reply});
    outgoing->source != nullptr ? issue(cookie) : awaiting_chunk_.push(cookie);
  } else {
    // The receiver's abort, which says why, comes before its refusal.
    if (reply.kind == FrameKind::refuse) {
      tracker_.fail(*outgoing->step.operation,
                    {SIDELANE_PEER_FAILED, fmt::format("it failed on rank {}", outgoing->step.step().peer)});
    }
    outgoing->answered = true;
    end_if_over(reply.sender, *outgoing);
  }
}

void Sender::issue(Token cookie) {
  Write& write = *writes_.find(cookie);
  const Outgoing& outgoing = *outgoing_.find(write.outgoing);
  const Reply& grant = write.grant;
  Writer::Write request{outgoing.step.peer(), {},           outgoing.registration.descriptor,
                        grant.target,         grant.signal, cookie};
  if (outgoing.source != nullptr) {
    request.source = {outgoing.source + grant.offset, grant.bytes};
  } else {
    write.chunk = staging_.take();
    data_.read(*outgoing.step.operation, outgoing.step.step().source().slice(grant.offset, grant.bytes),
               write.chunk);
    request.source = {write.chunk, grant.bytes};
    request.descriptor = staging_.descriptor(*network_.route(request.peer).writer);
  }
  network_.route(request.peer).writer->write(request);
}

void Sender::on_written(Token cookie) {
  const Write write = *writes_.find(cookie);
  writes_.erase(cookie);
  staging_.give_back(write.chunk);
  Outgoing& outgoing = *outgoing_.find(write.outgoing);
  --outgoing.writes;
  end_if_over(write.outgoing, outgoing);
}

void Sender::end_if_over(Token token, Outgoing& outgoing) {
  if (!outgoing.answered || outgoing.writes > 0) return;
  const StepRef step = outgoing.step;
  outgoing_.erase(token);
  tracker_.complete(step);
}

void Sender::on_lost(Peer peer) {
  outgoing_.for_each([&](Token token, Outgoing& outgoing) {
    if (outgoing.step.peer() != peer || outgoing.answered) return;
    tracker_.fail(*outgoing.step.operation, *outbox_.loss(peer));
    outgoing.answered = true;
    end_if_over(token, outgoing);
  });
}

bool Sender::progress() {
  bool moved = false;
  std::erase_if(streaming_, [&](Peer peer) { return drain_streams(peer, moved); });
  if (!awaiting_chunk_.empty() && !staging_.exhausted()) {
    issue(awaiting_chunk_.pop());
    moved = true;
  }
  return moved;
}

}  // namespace sidelane::core
