// The sending side of the protocol in wire.hpp.
#pragma once

#include "messaging/flow_control.hpp"
#include "messaging/slot_table.hpp"
#include "messaging/staging.hpp"
#include "transport/peer_table.hpp"

namespace sidelane::core {

class Sender {
 public:
  Sender(Network& network, Outbox& outbox, FlowControl& flow, MessageUser& user)
      : network_(network), outbox_(outbox), flow_(flow), user_(user) {}

  void start(Message& message);
  void on_reply(Peer from, const Reply& reply);
  void on_written(Token cookie);
  void on_lost(Peer peer);
  bool progress();

  // Whether all that was sent has been confirmed. A send is complete as soon as its buffer is free.
  [[nodiscard]] bool is_idle() const { return outgoing_.empty(); }

 private:
  struct Outgoing {
    Message* message = nullptr;  // null once it is complete
    Peer peer{};
    std::uint64_t offset = 0;           // what has gone as frames, or been cleared for writing
    std::uint64_t credit = 0;           // spent on eager frames that have not gone yet
    const std::byte* source = nullptr;  // if the network can use it where it lies
    Registration registration{};
    int writes = 0;  // cleared and not yet written
    bool awaits_reply = false;
    bool can_write = false;
    bool is_answered = false;  // needs nothing more of the peer
  };
  struct Write {
    Token outgoing;
    Reply clearance;
    std::byte* chunk = nullptr;
  };
  // Messages that wait for room for their frames. Eager ones go first, and streams take turns by the slice.
  struct Queues {
    [[nodiscard]] bool empty() const { return eager.empty() && streams.empty(); }

    Fifo<Token> eager;
    Fifo<Token> streams;
  };

  void request_to_send(Message& message, const Route& route, bool lacks_credit);
  bool push_frames(Outgoing& outgoing, FrameKind kind, std::uint64_t until);
  Queues& queues_to(Peer peer);
  bool drain(Fifo<Token>& queue, FrameKind kind, bool& moved);
  void on_clear_to_send(Outgoing& outgoing, const Reply& reply);
  void issue(Token cookie);
  void end_if_over(Token token, Outgoing& outgoing);

  Network& network_;
  Outbox& outbox_;
  FlowControl& flow_;
  MessageUser& user_;
  SlotTable<Outgoing> outgoing_;
  SlotTable<Write> writes_;
  PeerTable<Queues> queues_;
  std::vector<Peer> backlogged_;
  StagingPool staging_{Writer::Role::source};
  Fifo<Token> awaiting_chunk_;
};

}  // namespace sidelane::core
