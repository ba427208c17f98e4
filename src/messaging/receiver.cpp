#include "messaging/receiver.hpp"

#include "base/error.hpp"

namespace sidelane::core {
namespace {

constexpr int writes_per_message = 4;
constexpr int chunks_per_message = 8;  // with those on their way to remote memory
// How far a stream may run ahead of the remote memory that it goes to, and the steps in which that advances.
constexpr std::uint64_t stream_window = 2 * MiB;
constexpr std::uint64_t window_step = stream_window / 4;
constexpr std::uint64_t largest_write = 8 * MiB;  // each one's signal shows that bytes move

}  // namespace

bool Receiver::on_frame(Message& message, std::span<const std::byte> frame) {
  const auto envelope = decode<Envelope>(frame);
  const std::span<const std::byte> body = frame.subspan(sizeof envelope);
  const Message::Phase due =
      envelope.kind == FrameKind::data ? Message::Phase::streamed : Message::Phase::posted;
  // Each frame must start where the last one ended, so a complete message has no byte that was not sent.
  if (message.phase != due || envelope.length != message.bytes || envelope.offset != message.received)
    return false;
  if (envelope.kind == FrameKind::request_to_send) {
    if (message.received > 0 || body.size() != sizeof(RequestToSend)) return false;
    on_request(message, decode<RequestToSend>(body));
    return true;
  }
  if (body.size() > message.bytes - message.received || message.context->whole(body.size()) != body.size())
    return false;
  if (!body.empty())
    message.is_remote ? write_frame(message, body) : user_.write(message, message.received, body);
  message.context->has_moved = true;
  message.received += body.size();
  if (message.received == message.bytes) complete(message);
  return true;
}

void Receiver::write_frame(Message& message, std::span<const std::byte> data) {
  user_.write_frame(message, message.received, data, [this, &message, bytes = data.size()] {
    const std::uint64_t steps_before = message.written / window_step;
    message.written += bytes;
    if (message.phase != Message::Phase::streamed || message.written / window_step == steps_before) return;
    outbox_.send(
        message.peer,
        Reply{.kind = FrameKind::window, .sender = message.token, .bytes = message.written + stream_window});
  });
}

void Receiver::complete(Message& message) {
  if (tuner_.is_timing(message)) tuner_.end(message, Clock::now());
  user_.on_complete(message);
}

// The ring needs the sender's core, which a program that computes has other uses for.
bool Receiver::prefers_ring(const Message& message, const RequestToSend& request) {
  const bool both_wait =
      request.is_awaited != 0 && message.context->is_awaited->load(std::memory_order_relaxed);
  return both_wait && tuner_.begin(message, Clock::now()) == CopyMethodTuner::ring;
}

void Receiver::on_request(Message& message, const RequestToSend& request) {
  if (const Error* loss = outbox_.loss(message.peer)) return user_.on_error(*message.context, *loss);
  if (request.source == RequestToSend::Source::frames_only || message.bytes == 0)
    return ask_for_frames(message, request);
  const PeerRoute& route = network_.route(message.peer);
  Incoming incoming{&message, request, user_.address(message)};

  if (route.reader != nullptr && !message.is_remote) {
    if (route.reader->view(request.memory, message.bytes) == nullptr) {
      incoming.may_read = incoming.target != nullptr &&
                          route.reader->should_read(message.peer, message.bytes) &&
                          !prefers_ring(message, request);
      if (!incoming.may_read) return ask_for_frames(message, request);
    }
    message.phase = Message::Phase::transferring;
    return fetching_.push(incoming_.insert(std::move(incoming)));
  }

  if (route.writer == nullptr) return ask_for_frames(message, request);
  const StagingPool::Way way =
      staging_.prepare(message, incoming.target, *route.writer, user_, incoming.registration);
  if (way == StagingPool::Way::frames) return ask_for_frames(message, request);
  if (way == StagingPool::Way::staged) incoming.target = nullptr;
  message.phase = Message::Phase::transferring;
  const Token token = message.token = incoming_.insert(std::move(incoming));
  clear_more(token, *incoming_.find(token));
}

void Receiver::ask_for_frames(Message& message, const RequestToSend& request) {
  message.phase = Message::Phase::streamed;
  message.token = request.sender;
  outbox_.send(message.peer, Reply{.kind = FrameKind::stream,
                                   .sender = request.sender,
                                   .offset = message.received,
                                   .bytes = message.is_remote ? stream_window : 0});
}

void Receiver::fetch_slice(Token token, Incoming& incoming) {
  Message& message = *incoming.message;
  MessageContext& context = *message.context;
  if (context.error) return end(token, incoming);
  Reader& reader = *network_.route(message.peer).reader;
  const std::uint64_t bytes = std::min(context.whole(slice_bytes), message.bytes - message.received);
  const RemoteMemory source = incoming.request.memory.advanced(message.received);
  if (const std::byte* view = reader.view(source, bytes)) {
    user_.write(message, message.received, {view, bytes});
  } else if (!incoming.may_read ||
             !reader.read(message.peer, source, {incoming.target + message.received, bytes})) {
    ask_for_frames(message, incoming.request);  // some mappings, such as a device's, cannot be read
    return incoming_.erase(token);
  }
  message.received += bytes;
  context.has_moved = true;
  if (message.received < message.bytes) return;
  if (!reader.is_connected(message.peer)) {
    user_.on_error(context, {SIDELANE_PEER_FAILED,
                             fmt::format("rank {} of the job has given it up", index(message.peer))});
  }
  end(token, incoming);
}

// Each write has a signal of its own, so nothing depends on the order in which writes land.
void Receiver::clear_more(Token token, Incoming& incoming) {
  Message& message = *incoming.message;
  const bool is_direct =
      incoming.target != nullptr && incoming.request.source == RequestToSend::Source::direct;
  Writer& writer = *network_.route(message.peer).writer;
  const std::uint64_t most =
      message.context->whole(std::min(is_direct ? largest_write : chunk_bytes, writer.largest_write()));
  while (incoming.cleared < message.bytes && !message.context->error) {
    const int under_way = incoming.open_writes + incoming.chunks_lent;
    // More writes would only queue in the network, in front of the answers to the other direction.
    if (incoming.open_writes >= writes_per_message || under_way >= chunks_per_message) return;
    if (incoming.target == nullptr && staging_.exhausted(under_way == 0)) {
      // With a write under way, it tries again when that ends.
      if (under_way == 0 && !std::exchange(incoming.queued, true)) awaiting_chunk_.push(token);
      return;
    }
    const ClearToSend write{token, incoming.cleared, std::min(most, message.bytes - incoming.cleared),
                            incoming.target == nullptr ? staging_.take() : nullptr};
    const RemoteMemory target = write.chunk != nullptr ? staging_.registration_of(writer, write.chunk).remote
                                                       : incoming.registration.remote.advanced(write.offset);
    Token signal = writer.draw_signal();
    while (!cleared_.try_emplace(signal, write).second) signal = writer.draw_signal();
    outbox_.send(message.peer, Reply{.kind = FrameKind::clear_to_send,
                                     .sender = incoming.request.sender,
                                     .signal = signal,
                                     .offset = write.offset,
                                     .bytes = write.bytes,
                                     .target = target});
    if (message.is_remote) user_.expect_chunk(message, write.offset, write.bytes);
    writer.expect_writes(1);
    incoming.cleared += write.bytes;
    ++incoming.open_writes;
  }
  if (incoming.open_writes == 0) end(token, incoming);
}

void Receiver::on_signal(Token signal) {
  const auto found = cleared_.find(signal);
  if (found == cleared_.end()) return;
  const ClearToSend write = found->second;
  cleared_.erase(found);
  Incoming& incoming = *incoming_.find(write.incoming);
  if (incoming.message->is_remote) {
    lend_chunk(incoming, write);
  } else if (write.chunk != nullptr) {
    user_.write(*incoming.message, write.offset, {write.chunk, write.bytes});
    staging_.give_back(write.chunk);
  }
  network_.route(incoming.message->peer).writer->expect_writes(-1);
  --incoming.open_writes;
  incoming.message->context->has_moved = true;
  resume(write.incoming, incoming);
}

// Messages that have no chunk at all go first.
void Receiver::resume(Token token, Incoming& incoming) {
  const bool needs_chunk = incoming.target == nullptr && incoming.cleared < incoming.message->bytes &&
                           !incoming.message->context->error;
  if (!needs_chunk || awaiting_chunk_.empty()) return clear_more(token, incoming);
  if (!std::exchange(incoming.queued, true)) awaiting_chunk_.push(token);
}

void Receiver::lend_chunk(Incoming& incoming, const ClearToSend& write) {
  ++incoming.chunks_lent;
  Message* message = incoming.message;
  user_.write_chunk(*message, write.offset, {write.chunk, write.bytes}, [this, message, write] {
    staging_.give_back(write.chunk);
    Incoming* still = incoming_.find(write.incoming);
    if (still == nullptr || still->message != message) return;
    --still->chunks_lent;
    resume(write.incoming, *still);
  });
}

// The sender need not wait until a stopped rank has taken what has landed.
void Receiver::withdraw(const Message& message) {
  const Incoming* incoming = message.is_remote ? incoming_.find(message.token) : nullptr;
  if (incoming != nullptr && incoming->message == &message && incoming->open_writes == 0)
    end(message.token, *incoming);
}

void Receiver::end(Token token, const Incoming& incoming) {
  Message& message = *incoming.message;
  const bool failed = message.context->error.has_value();
  if (failed) outbox_.send_abort(*message.context, message.peer);
  outbox_.send(message.peer, Reply{.kind = failed ? FrameKind::refuse : FrameKind::done,
                                   .sender = incoming.request.sender});
  incoming_.erase(token);
  complete(message);
}

void Receiver::on_lost(Peer peer) {
  std::erase_if(cleared_, [&](const auto& entry) {
    if (incoming_.find(entry.second.incoming)->message->peer != peer) return false;
    staging_.abandon(entry.second.chunk);
    network_.route(peer).writer->expect_writes(-1);
    return true;
  });
  incoming_.for_each([&](Token token, const Incoming& incoming) {
    if (incoming.message->peer != peer) return;
    user_.on_error(*incoming.message->context, *outbox_.loss(peer));
    end(token, incoming);
  });
}

bool Receiver::progress() {
  bool moved = false;
  for (; !awaiting_chunk_.empty() && !staging_.exhausted(); moved = true) {
    const Token token = awaiting_chunk_.pop();
    Incoming* incoming = incoming_.find(token);
    if (incoming != nullptr && std::exchange(incoming->queued, false)) clear_more(token, *incoming);
  }
  if (fetching_.empty()) return moved;
  const Token token = fetching_.pop();
  if (Incoming* incoming = incoming_.find(token)) fetch_slice(token, *incoming);
  if (incoming_.find(token) != nullptr) fetching_.push(token);
  return true;
}

}  // namespace sidelane::core
