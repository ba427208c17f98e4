#include "messaging/receiver.hpp"

#include "base/error.hpp"

namespace sidelane::core {
namespace {

constexpr int writes_per_message = 4;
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
  if (!body.empty()) user_.write(message, message.received, body);
  message.context->has_moved = true;
  message.received += body.size();
  if (message.received == message.bytes) complete(message);
  return true;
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
  const Route& route = network_.route(message.peer);
  Incoming incoming{&message, request, user_.address(message)};

  if (route.reader != nullptr) {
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
  const Token token = incoming_.insert(std::move(incoming));
  clear_more(token, *incoming_.find(token));
}

void Receiver::ask_for_frames(Message& message, const RequestToSend& request) {
  message.phase = Message::Phase::streamed;
  outbox_.send(message.peer,
               Reply{.kind = FrameKind::stream, .sender = request.sender, .offset = message.received});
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
  const Message& message = *incoming.message;
  const bool is_direct =
      incoming.target != nullptr && incoming.request.source == RequestToSend::Source::direct;
  Writer& writer = *network_.route(message.peer).writer;
  const std::uint64_t most = message.context->whole(
      std::min(is_direct ? largest_write : StagingPool::chunk_bytes, writer.largest_write()));
  while (incoming.cleared < message.bytes && incoming.open_writes < writes_per_message &&
         !message.context->error) {
    if (incoming.target == nullptr && staging_.exhausted()) {
      if (!std::exchange(incoming.queued, true)) awaiting_chunk_.push(token);
      return;
    }
    const ClearToSend write{token, incoming.cleared, std::min(most, message.bytes - incoming.cleared),
                            incoming.target == nullptr ? staging_.take() : nullptr};
    const RemoteMemory target = write.chunk != nullptr ? staging_.remote(writer, write.chunk)
                                                       : incoming.registration.remote.advanced(write.offset);
    outbox_.send(message.peer, Reply{.kind = FrameKind::clear_to_send,
                                     .sender = incoming.request.sender,
                                     .signal = cleared_.insert(write),
                                     .offset = write.offset,
                                     .bytes = write.bytes,
                                     .target = target});
    incoming.cleared += write.bytes;
    ++incoming.open_writes;
    writer.expect_writes(1);
  }
  if (incoming.open_writes == 0) end(token, incoming);
}

void Receiver::on_signal(Token signal) {
  const ClearToSend* found = cleared_.find(signal);
  if (found == nullptr) return;
  const ClearToSend write = *found;
  cleared_.erase(signal);
  Incoming& incoming = *incoming_.find(write.incoming);
  network_.route(incoming.message->peer).writer->expect_writes(-1);
  if (write.chunk != nullptr) user_.write(*incoming.message, write.offset, {write.chunk, write.bytes});
  staging_.give_back(write.chunk);
  --incoming.open_writes;
  incoming.message->context->has_moved = true;
  clear_more(write.incoming, incoming);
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
  cleared_.for_each([&](Token signal, const ClearToSend& write) {
    if (incoming_.find(write.incoming)->message->peer != peer) return;
    network_.route(peer).writer->expect_writes(-1);
    staging_.give_back(write.chunk);
    cleared_.erase(signal);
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
