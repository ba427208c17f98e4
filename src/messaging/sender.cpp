#include "messaging/sender.hpp"

#include "base/error.hpp"

namespace sidelane::core {
namespace {

constexpr int pieces_read_ahead = 8;

std::uint64_t data_per_frame(const Message& message, const PeerRoute& route) {
  return message.context->whole(route.frame_bytes - sizeof(Envelope));
}

}  // namespace

void Sender::start(Message& message) {
  const Peer peer = message.peer;
  if (const Error* loss = outbox_.loss(peer)) {
    user_.on_error(*message.context, *loss);
    return user_.on_complete(message);
  }
  message.phase = Message::Phase::transferring;
  const PeerRoute& route = network_.route(peer);
  if (message.bytes > route.eager_limit) return request_to_send(message, route, false);

  const std::uint64_t most = data_per_frame(message, route);
  const std::uint64_t frames = message.bytes <= most ? 1 : (message.bytes + most - 1) / most;
  Outgoing outgoing{&message, peer, 0, FlowControl::cost(message.bytes, frames)};
  if (!flow_.try_spend(peer, outgoing.credit)) return request_to_send(message, route, true);
  if (message.is_remote) {
    outgoing.window = message.bytes;
    const Token token = message.token = outgoing_.insert(std::move(outgoing));
    return read_ahead(token, *outgoing_.find(token), FrameKind::eager);
  }
  const Queues* queues = queues_.find(peer);
  if ((queues == nullptr || queues->eager.empty()) && push_frames(outgoing, FrameKind::eager, slice_bytes))
    return user_.on_complete(message);
  queues_to(peer).eager.push(outgoing_.insert(std::move(outgoing)));
}

void Sender::request_to_send(Message& message, const PeerRoute& route, bool lacks_credit) {
  using Source = RequestToSend::Source;
  Outgoing outgoing{.message = &message, .peer = message.peer, .awaits_reply = true};
  RequestToSend request{
      .source = Source::frames_only,
      .is_awaited = static_cast<std::uint8_t>(message.context->is_awaited->load(std::memory_order_relaxed)),
      .lacks_credit = static_cast<std::uint8_t>(lacks_credit)};
  // A message that is small enough to be eager is not worth a registration.
  const std::byte* source = lacks_credit ? nullptr : user_.address(message);
  if (route.reader != nullptr && source != nullptr) {
    request.source = Source::direct;
    request.memory = route.reader->describe(source);
  } else if (route.writer != nullptr && !lacks_credit) {
    const StagingPool::Way way =
        staging_.prepare(message, source, *route.writer, user_, outgoing.registration);
    if (way == StagingPool::Way::direct) outgoing.source = source;
    if (way != StagingPool::Way::frames)
      request.source = outgoing.source != nullptr ? Source::direct : Source::staged;
    outgoing.can_write = request.source != Source::frames_only;
  }
  message.phase = Message::Phase::requested;
  message.context->has_requested = true;
  request.sender = outgoing_.insert(std::move(outgoing));
  outbox_.send(message.peer, encode(message.envelope(FrameKind::request_to_send, 0)), encode(request));
}

// Sends the frame at `offset` and advances that. False if there is no room.
bool Sender::push_frame(Outgoing& outgoing, FrameKind kind, std::uint64_t& offset, const auto& fill) {
  Message& message = *outgoing.message;
  const PeerRoute& route = network_.route(message.peer);
  const std::uint64_t bytes = std::min(data_per_frame(message, route), message.bytes - offset);
  std::byte* frame = route.transport->reserve(message.peer, sizeof(Envelope) + bytes);
  if (frame == nullptr) return false;
  const Envelope envelope = message.envelope(kind, offset);
  std::memcpy(frame, &envelope, sizeof envelope);
  if (bytes > 0) fill(std::span(frame + sizeof envelope, bytes));
  route.transport->commit(message.peer, sizeof envelope + bytes);
  offset += bytes;
  if (kind == FrameKind::eager) outgoing.credit -= FlowControl::cost(bytes);
  message.context->has_moved = true;
  return true;
}

// Stops at the first frame that ends at or past `until`. True once the message's last frame has gone.
bool Sender::push_frames(Outgoing& outgoing, FrameKind kind, std::uint64_t until) {
  Message& message = *outgoing.message;
  if (!outbox_.is_clear(message.peer)) return false;
  const auto fill = [&](std::span<std::byte> room) { user_.read(message, outgoing.offset, room); };
  do {
    if (!push_frame(outgoing, kind, outgoing.offset, fill)) return false;
  } while (outgoing.offset < std::min(message.bytes, until));
  return outgoing.offset == message.bytes;
}

// A remote message goes as frames from pieces that are read first. Each but the last fills all its frames.
void Sender::read_ahead(Token token, Outgoing& outgoing, FrameKind kind) {
  const Message& message = *outgoing.message;
  const std::uint64_t frame = data_per_frame(message, network_.route(message.peer));
  while (!outgoing.is_answered && outgoing.offset < outgoing.window && outgoing.writes < pieces_read_ahead) {
    const std::uint64_t bytes = std::min(chunk_bytes / frame * frame, message.bytes - outgoing.offset);
    awaiting_chunk_.push(writes_.insert({token, {.kind = kind, .offset = outgoing.offset, .bytes = bytes}}));
    ++outgoing.writes;
    outgoing.offset += bytes;
    outgoing.is_answered = outgoing.offset == message.bytes;
  }
}

// True once the piece is no longer needed.
bool Sender::frame_piece(const Write& piece, bool& moved) {
  Outgoing& outgoing = *outgoing_.find(piece.outgoing);
  MessageContext& context = *outgoing.message->context;
  if (const Error* loss = outbox_.loss(outgoing.peer)) user_.on_error(context, *loss);
  if (context.error) return true;
  const Reply& part = piece.clearance;
  if (outgoing.framed < part.offset || !outbox_.is_clear(outgoing.peer)) return false;
  const auto fill = [&](std::span<std::byte> room) {
    std::memcpy(room.data(), piece.chunk + (outgoing.framed - part.offset), room.size());
  };
  for (; outgoing.framed < part.offset + part.bytes; moved = true) {
    if (!push_frame(outgoing, part.kind, outgoing.framed, fill)) return false;
  }
  return true;
}

Sender::Queues& Sender::queues_to(Peer peer) {
  if (queues_[peer].empty()) backlogged_.push_back(peer);
  return queues_[peer];
}

// Sends at most one slice of an unfinished message. True once the queue is empty.
bool Sender::drain(Fifo<Token>& queue, FrameKind kind, bool& moved) {
  for (; !queue.empty(); queue.pop()) {
    Outgoing* outgoing = outgoing_.find(queue.front());
    if (outgoing == nullptr || outgoing->is_answered) continue;
    const std::uint64_t before = outgoing->offset;
    const std::uint64_t slice_end = round_up(before + 1, slice_bytes);
    if (kind == FrameKind::data && before >= outgoing->window && before < outgoing->message->bytes &&
        !outgoing->message->context->error) {
      outgoing->is_parked = true;
      continue;
    }
    // A failed context's receivers get an abort in place of the rest.
    outgoing->is_answered = outgoing->message->context->error || push_frames(*outgoing, kind, slice_end);
    moved |= outgoing->is_answered || outgoing->offset > before;
    if (!outgoing->is_answered) {
      if (outgoing->offset >= slice_end) queue.push(queue.pop());
      return false;
    }
    end_if_over(queue.front(), *outgoing);
  }
  return true;
}

void Sender::on_reply(Peer from, const Reply& reply) {
  Outgoing* outgoing = outgoing_.find(reply.sender);
  if (outgoing == nullptr || outgoing->peer != from) return;
  if (reply.kind == FrameKind::window) {
    if (outgoing->window > 0 && !outgoing->is_answered) on_stream(reply.sender, *outgoing, reply);
    return;
  }
  if (!outgoing->awaits_reply) return;
  Message* message = outgoing->message;
  if (message != nullptr) message->phase = Message::Phase::transferring;
  if (reply.kind == FrameKind::clear_to_send) return on_clear_to_send(*outgoing, reply);
  if (reply.kind == FrameKind::stream) {
    // A receiver that has fetched a part asks for the rest. One that has cleared writes never asks.
    if (message == nullptr || outgoing->offset > 0 || reply.offset > message->bytes) return;
    outgoing->awaits_reply = false;
    outgoing->can_write = false;
    outgoing->offset = outgoing->framed = reply.offset;
    outgoing->is_parked = true;
    message->token = reply.sender;
    return on_stream(reply.sender, *outgoing, reply);
  }
  // The receiver's abort, which says why, comes before its refusal.
  if (reply.kind == FrameKind::refuse && message != nullptr) {
    user_.on_error(*message->context,
                   {SIDELANE_PEER_FAILED, fmt::format("it failed on rank {} of the job", index(from))});
  }
  outgoing->awaits_reply = false;
  outgoing->is_answered = true;
  end_if_over(reply.sender, *outgoing);
}

void Sender::on_stream(Token token, Outgoing& outgoing, const Reply& reply) {
  outgoing.window = std::max(outgoing.window, reply.bytes > 0 ? reply.bytes : ~std::uint64_t{0});
  const Message& message = *outgoing.message;
  if (message.is_remote) {
    outgoing.is_answered = message.context->error || outgoing.offset == message.bytes;
    read_ahead(token, outgoing, FrameKind::data);
    return end_if_over(token, outgoing);
  }
  if (std::exchange(outgoing.is_parked, false)) queues_to(outgoing.peer).streams.push(token);
}

void Sender::withdraw(Message& message) {
  Outgoing* outgoing = outgoing_.find(message.token);
  if (outgoing == nullptr || outgoing->message != &message || outgoing->window == 0) return;
  if (!outgoing->is_parked && !message.is_remote) return;  // it is in a queue, where drain() ends it
  outgoing->is_answered = true;
  end_if_over(message.token, *outgoing);
}

// Writes are cleared in order and without gaps, so each byte of the buffer is read once, and none outside it.
void Sender::on_clear_to_send(Outgoing& outgoing, const Reply& reply) {
  if (!outgoing.can_write || outgoing.message == nullptr) return;
  const std::uint64_t left = outgoing.message->bytes - outgoing.offset;
  const std::uint64_t most = outgoing.source != nullptr ? left : std::min(left, chunk_bytes);
  if (reply.offset != outgoing.offset || reply.bytes == 0 || reply.bytes > most) return;
  outgoing.message->context->has_moved = true;
  outgoing.offset += reply.bytes;
  ++outgoing.writes;
  const Token cookie = writes_.insert({reply.sender, reply});
  if (outgoing.source != nullptr) return send_piece(cookie, outgoing.source + reply.offset);
  std::byte* target = network_.route(outgoing.peer).writer->view_target(reply.target);
  target != nullptr ? read_piece(cookie, target) : awaiting_chunk_.push(cookie);
}

void Sender::read_piece(Token cookie, std::byte* chunk) {
  const Write& write = *writes_.find(cookie);
  Message& message = *outgoing_.find(write.outgoing)->message;
  const std::span into(chunk, write.clearance.bytes);
  if (message.is_remote)
    return user_.start_read(message, write.clearance.offset, into,
                            [this, cookie, chunk] { send_piece(cookie, chunk); });
  user_.read(message, write.clearance.offset, into);
  send_piece(cookie, chunk);
}

void Sender::send_piece(Token cookie, const std::byte* source) {
  const Write& write = *writes_.find(cookie);
  const Reply& clearance = write.clearance;
  if (clearance.kind != FrameKind::clear_to_send) return awaiting_frames_.push_back(cookie);
  const Outgoing& outgoing = *outgoing_.find(write.outgoing);
  Writer& writer = *network_.route(outgoing.peer).writer;
  void* descriptor = write.chunk != nullptr ? staging_.registration_of(writer, write.chunk).descriptor
                                            : outgoing.registration.descriptor;
  writer.write(
      {outgoing.peer, {source, clearance.bytes}, descriptor, clearance.target, clearance.signal, cookie});
}

void Sender::on_written(Token cookie) {
  const Write write = *writes_.find(cookie);
  writes_.erase(cookie);
  staging_.give_back(write.chunk);
  Outgoing& outgoing = *outgoing_.find(write.outgoing);
  --outgoing.writes;
  if (write.clearance.kind != FrameKind::clear_to_send)
    read_ahead(write.outgoing, outgoing, write.clearance.kind);
  end_if_over(write.outgoing, outgoing);
}

void Sender::end_if_over(Token token, Outgoing& outgoing) {
  if (outgoing.writes > 0) return;
  Message* message = outgoing.message;
  if (outgoing.is_answered) {
    flow_.add_credit(outgoing.peer, outgoing.credit);
    outgoing_.erase(token);
  } else if (outgoing.offset == message->bytes) {  // all is written, and only the confirmation is to come
    outgoing.message = nullptr;
    outgoing.registration = {};
  } else {
    return;
  }
  if (message != nullptr) user_.on_complete(*message);
}

void Sender::on_lost(Peer peer) {
  outgoing_.for_each([&](Token token, Outgoing& outgoing) {
    if (outgoing.peer != peer || outgoing.is_answered) return;
    if (outgoing.message != nullptr) user_.on_error(*outgoing.message->context, *outbox_.loss(peer));
    outgoing.awaits_reply = false;
    outgoing.is_answered = true;
    end_if_over(token, outgoing);
  });
}

bool Sender::progress() {
  bool moved = false;
  std::erase_if(backlogged_, [&](Peer peer) {
    Queues& queues = queues_[peer];
    return drain(queues.eager, FrameKind::eager, moved) && drain(queues.streams, FrameKind::data, moved);
  });
  std::erase_if(awaiting_frames_, [&](Token cookie) {
    if (!frame_piece(*writes_.find(cookie), moved)) return false;
    on_written(cookie);
    return moved = true;
  });
  // A read from local memory is a copy, so only one is made at a time.
  for (bool has_copied = false; !has_copied && !awaiting_chunk_.empty() && !staging_.exhausted();
       moved = true) {
    const Token cookie = awaiting_chunk_.pop();
    Write& write = *writes_.find(cookie);
    has_copied = !outgoing_.find(write.outgoing)->message->is_remote;
    read_piece(cookie, write.chunk = staging_.take());
  }
  return moved;
}

}  // namespace sidelane::core
