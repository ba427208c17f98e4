// The receiving side of the protocol in wire.hpp, for frames that have been matched to a posted receive.
#pragma once

#include <memory_resource>
#include <unordered_map>

#include "messaging/copy_method_tuner.hpp"
#include "messaging/outbox.hpp"
#include "messaging/slot_table.hpp"
#include "messaging/staging.hpp"

namespace sidelane::core {

class Receiver {
 public:
  Receiver(Network& network, Outbox& outbox, MessageUser& user, ChunkPool* chunks)
      : network_(network), outbox_(outbox), user_(user), staging_(Writer::Role::target, chunks) {}

  // False if the frame is not what the protocol allows next. Nothing is then written.
  bool on_frame(Message& message, std::span<const std::byte> frame);
  void withdraw(const Message& message);
  void on_signal(Token signal);
  void on_lost(Peer peer);
  bool progress();

 private:
  struct Incoming {
    Message* message = nullptr;
    RequestToSend request;
    std::byte* target = nullptr;  // if the bytes can land in their place
    Registration registration{};
    std::uint64_t cleared = 0;
    int open_writes = 0;
    int chunks_lent = 0;    // that have landed, and are on their way to remote memory
    bool may_read = false;  // the sender's private memory
    bool queued = false;    // in awaiting_chunk_
  };
  struct ClearToSend {
    Token incoming;
    std::uint64_t offset;
    std::uint64_t bytes;
    std::byte* chunk;
  };

  void on_request(Message& message, const RequestToSend& request);
  bool prefers_ring(const Message& message, const RequestToSend& request);
  void complete(Message& message);
  void ask_for_frames(Message& message, const RequestToSend& request);
  void write_frame(Message& message, std::span<const std::byte> data);
  void lend_chunk(Incoming& incoming, const ClearToSend& write);
  void fetch_slice(Token token, Incoming& incoming);
  void resume(Token token, Incoming& incoming);
  void clear_more(Token token, Incoming& incoming);
  void end(Token token, const Incoming& incoming);

  Network& network_;
  Outbox& outbox_;
  MessageUser& user_;
  SlotTable<Incoming> incoming_;
  std::pmr::unsynchronized_pool_resource nodes_;                  // so that a repeated call allocates nothing
  std::pmr::unordered_map<Token, ClearToSend> cleared_{&nodes_};  // by signal
  Fifo<Token> fetching_;                                          // they take turns by the slice
  CopyMethodTuner tuner_;
  StagingPool staging_;
  Fifo<Token> awaiting_chunk_;
};

}  // namespace sidelane::core
