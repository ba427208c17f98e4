// Control frames on their way to each peer. They go ahead of any data that waits for the same room.
#pragma once

#include <memory>
#include <vector>

#include "base/fifo.hpp"
#include "messaging/message.hpp"
#include "transport/network.hpp"
#include "transport/peer_table.hpp"

namespace sidelane::core {

class Outbox {
 public:
  explicit Outbox(Network& network) : network_(network) {}

  // A body that does not fit is cut short.
  void send(Peer peer, std::span<const std::byte> head, std::span<const std::byte> body = {});
  void send(Peer peer, const Reply& reply) { send(peer, encode(reply)); }
  // Tells the peer why a context has failed here.
  void send_abort(const MessageContext& context, Peer peer) {
    send_abort(context.id, context.rank, *context.error, peer);
  }
  void send_abort(ContextId context, int own_rank, const Error& error, Peer peer);
  bool flush();

  [[nodiscard]] bool empty() const { return waiting_.empty(); }
  [[nodiscard]] bool is_clear(Peer peer) const {
    const Queue* queue = peers_.find(peer);
    return queue == nullptr || queue->frames.empty();
  }

  // Returns what the peer's messages fail with. The first reason stays.
  const Error& lose(Peer peer, const std::string& reason);
  // Null while the peer is there.
  [[nodiscard]] const Error* loss(Peer peer) const {
    const Queue* queue = peers_.find(peer);
    return queue == nullptr ? nullptr : queue->loss.get();
  }

 private:
  struct Frame {
    std::size_t bytes;
    std::array<std::byte, 320> data;
  };
  struct Queue {
    Fifo<Frame> frames;
    std::unique_ptr<Error> loss;
  };

  bool try_send(Peer peer, const Frame& frame);

  Network& network_;
  PeerTable<Queue> peers_;  // only those that are lost, or have been without room
  std::vector<Peer> waiting_;
};

}  // namespace sidelane::core
