#include "messaging/message_layer.hpp"

#include <algorithm>

namespace sidelane::core {

MessageLayer::MessageLayer(Network& network, MessageUser& user, std::uint64_t eager_budget, ChunkPool* chunks)
    : network_(network),
      user_(user),
      outbox_(network),
      flow_(outbox_, network.size(), eager_budget),
      sender_(network, outbox_, flow_, user, chunks),
      receiver_(network, outbox_, user, chunks),
      matcher_(outbox_, flow_, receiver_, user) {}

bool MessageLayer::poll() {
  bool any = false;
  for (Transport* transport : network_.transports()) {
    polled_ = transport;
    any |= transport->poll(*this);
  }
  any |= outbox_.flush();
  return any;
}

void MessageLayer::drain(Clock::time_point deadline) {
  for (Transport* transport : network_.transports()) {
    polled_ = transport;
    transport->drain(*this, deadline);
  }
}

void MessageLayer::probe(Peer peer) {
  if (outbox_.loss(peer) == nullptr) network_.route(peer).transport->probe(peer);
}

void MessageLayer::housekeep() {
  for (Transport* transport : network_.transports()) transport->housekeep();
}

bool MessageLayer::has_backlog() const {
  const auto transports = network_.transports();
  return !outbox_.empty() || std::any_of(transports.begin(), transports.end(),
                                         [](const Transport* transport) { return transport->has_backlog(); });
}

// Otherwise a frame from the network could pose as a rank of this host, whose memory we read directly.
bool MessageLayer::is_on_route(Peer peer) const {
  return index(peer) < network_.size() && peer != network_.self() &&
         network_.route(peer).transport == polled_;
}

void MessageLayer::on_frame(Peer from, std::span<const std::byte> frame) {
  if (frame.empty() || !is_on_route(from)) return;
  const auto kind = decode<FrameKind>(frame);
  if (kind >= FrameKind::clear_to_send) {
    if (kind > FrameKind::credit || frame.size() != sizeof(Reply)) return;
    const auto reply = decode<Reply>(frame);
    return kind == FrameKind::credit ? flow_.add_credit(from, reply.bytes) : sender_.on_reply(from, reply);
  }
  if (frame.size() < sizeof(Envelope)) return;
  if (kind >= FrameKind::query) return user_.on_control(from, frame);
  if (!matcher_.on_frame(from, frame)) on_cut_off(from, "it sends more than it has credit for");
}

void MessageLayer::on_lost(Peer peer, const std::string& reason) {
  if (!is_on_route(peer)) return;
  const Error& error = outbox_.lose(peer, reason);
  sender_.on_lost(peer);
  receiver_.on_lost(peer);
  user_.on_peer_lost(peer, error, false);
}

// Transfers are left open. If they do not end by themselves, only disconnect() takes their buffers back.
void MessageLayer::on_cut_off(Peer peer, const std::string& reason) {
  if (is_on_route(peer)) user_.on_peer_lost(peer, outbox_.lose(peer, reason), true);
}

}  // namespace sidelane::core
