// The sending side of the protocol in wire.hpp.
#pragma once

#include "engine/executor/data_path.hpp"
#include "engine/executor/dependency_tracker.hpp"
#include "engine/executor/outbox.hpp"
#include "engine/executor/slot_table.hpp"
#include "engine/executor/staging.hpp"

namespace sidelane::core {

class Sender {
 public:
  Sender(Network& network, Outbox& outbox, DataPath& data, DependencyTracker& tracker)
      : network_(network),
        outbox_(outbox),
        data_(data),
        tracker_(tracker),
        streams_(network.host_of().size()) {}

  void start(StepRef step);
  void on_reply(Peer from, const Reply& reply);
  void on_written(Token cookie);
  void on_lost(Peer peer);
  bool progress();

 private:
  struct Outgoing {
    StepRef step;
    std::uint64_t streamed = 0;
    const std::byte* source = nullptr;  // if the network can use it where it lies
    Registration registration{};
    int writes = 0;  // granted and not yet written
    bool awaits_reply = false;
    bool takes_grants = false;
    bool answered = false;  // needs nothing more of the peer
  };
  struct Write {
    Token outgoing;
    Reply grant;
    std::byte* chunk = nullptr;
  };

  void offer(StepRef step, const Route& route);
  bool push_frames(StepRef step, std::uint64_t& offset);
  void queue_stream(Peer peer, Token token);
  bool drain_streams(Peer peer, bool& moved);
  void issue(Token cookie);
  void end_if_over(Token token, Outgoing& outgoing);

  Network& network_;
  Outbox& outbox_;
  DataPath& data_;
  DependencyTracker& tracker_;
  SlotTable<Outgoing> outgoing_;
  SlotTable<Write> writes_;
  std::vector<Fifo<Token>> streams_;  // per peer: messages that wait for room for their frames
  std::vector<Peer> streaming_;
  StagingPool staging_{Writer::Role::source};
  Fifo<Token> awaiting_chunk_;
};

}  // namespace sidelane::core
