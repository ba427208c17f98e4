#include "messaging/outbox.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace sidelane::core {

void Outbox::send(Peer peer, std::span<const std::byte> head, std::span<const std::byte> body) {
  if (loss(peer) != nullptr) return;
  Frame frame;  // NOLINT(*-member-init): only `bytes` of it are used
  body = body.first(std::min(body.size(), frame.data.size() - head.size()));
  frame.bytes = head.size() + body.size();
  std::memcpy(frame.data.data(), head.data(), head.size());
  if (!body.empty()) std::memcpy(frame.data.data() + head.size(), body.data(), body.size());
  if (is_clear(peer)) {
    if (try_send(peer, frame)) return;
    waiting_.push_back(peer);
  }
  peers_[peer].frames.push(frame);
}

void Outbox::send_abort(ContextId context, int own_rank, const Error& error, Peer peer) {
  const std::string_view text = error.what();
  send(peer,
       encode(Envelope{
           FrameKind::abort, own_rank, 0, context, {}, 0, static_cast<std::uint64_t>(error.status())}),
       std::as_bytes(std::span(text)));
}

bool Outbox::try_send(Peer peer, const Frame& frame) {
  Transport& transport = *network_.route(peer).transport;
  std::byte* room = transport.reserve(peer, frame.bytes);
  if (room == nullptr) return false;
  std::memcpy(room, frame.data.data(), frame.bytes);
  transport.commit(peer, frame.bytes);
  return true;
}

bool Outbox::flush() {
  bool any = false;
  std::erase_if(waiting_, [&](Peer peer) {
    Fifo<Frame>& frames = peers_[peer].frames;
    for (; !frames.empty() && try_send(peer, frames.front()); any = true) frames.pop();
    return frames.empty();
  });
  return any;
}

const Error& Outbox::lose(Peer peer, const std::string& reason) {
  Queue& queue = peers_[peer];
  if (queue.loss) return *queue.loss;
  queue.frames.clear();
  queue.loss = std::make_unique<Error>(SIDELANE_PEER_FAILED,
                                       fmt::format("lost rank {} of the job: {}", index(peer), reason));
  return *queue.loss;
}

}  // namespace sidelane::core
