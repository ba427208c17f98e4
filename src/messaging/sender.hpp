// The sending side of the protocol in wire.hpp.
#pragma once

#include "messaging/flow_control.hpp"
#include "messaging/slot_table.hpp"
#include "messaging/staging.hpp"
#include "transport/peer_table.hpp"

namespace sidelane::core {

class Sender {
 public:
  Sender(Network& network, Outbox& outbox, FlowControl& flow, MessageUser& user, ChunkPool* chunks)
      : network_(network),
        outbox_(outbox),
        flow_(flow),
        user_(user),
        staging_(Writer::Role::source, chunks) {}

  void start(Message& message);
  // Ends a stream that waits for its window.
  void withdraw(Message& message);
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
    std::uint64_t offset = 0;  // what has gone as frames, or been cleared for writing
    std::uint64_t credit = 0;  // spent on eager frames that have not gone yet
    std::uint64_t window = 0;  // the offset up to which a stream may go; zero unless it is one
    std::uint64_t framed = 0;  // of a remote message, whose `offset` runs ahead by what is being read
    const std::byte* source = nullptr;  // if the network can use it where it lies
    Registration registration{};
    int writes = 0;  // cleared and not yet written
    bool awaits_reply = false;
    bool can_write = false;
    bool is_parked = false;    // a stream at the end of its window
    bool is_answered = false;  // needs nothing more of the peer
  };
  // A piece of a message. One of a remote message may also go as frames, of its clearance's kind.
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

  void request_to_send(Message& message, const PeerRoute& route, bool lacks_credit);
  bool push_frames(Outgoing& outgoing, FrameKind kind, std::uint64_t until);
  bool push_frame(Outgoing& outgoing, FrameKind kind, std::uint64_t& offset, const auto& fill);
  Queues& queues_to(Peer peer);
  bool drain(Fifo<Token>& queue, FrameKind kind, bool& moved);
  void on_clear_to_send(Outgoing& outgoing, const Reply& reply);
  void on_stream(Token token, Outgoing& outgoing, const Reply& reply);
  void read_ahead(Token token, Outgoing& outgoing, FrameKind kind);
  void read_piece(Token cookie, std::byte* chunk);
  void send_piece(Token cookie, const std::byte* source);
  bool frame_piece(const Write& piece, bool& moved);
  void end_if_over(Token token, Outgoing& outgoing);

  Network& network_;
  Outbox& outbox_;
  FlowControl& flow_;
  MessageUser& user_;
  SlotTable<Outgoing> outgoing_;
  SlotTable<Write> writes_;
  PeerTable<Queues> queues_;
  std::vector<Peer> backlogged_;
  StagingPool staging_;
  Fifo<Token> awaiting_chunk_;
  std::vector<Token> awaiting_frames_;  // pieces that have been read
};

}  // namespace sidelane::core
