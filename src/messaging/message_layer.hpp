// Sends and receives messages between engines, by peer, context and tag. It knows nothing of schedules, never
// waits for a peer, believes nothing that a frame claims, and is used by one thread at a time.
#pragma once

#include "messaging/matcher.hpp"
#include "messaging/sender.hpp"

namespace sidelane::core {

class MessageLayer final : TransportEvents {
 public:
  // `eager_budget` is the same on all ranks; see FlowControl. Remote messages need `chunks`.
  MessageLayer(Network& network, MessageUser& user, std::uint64_t eager_budget, ChunkPool* chunks = nullptr);
  MessageLayer(const MessageLayer&) = delete;
  ~MessageLayer() { network_.disconnect(); }  // which may be using our memory

  // A context is open from before its first message until all of them are complete or withdrawn.
  void open(MessageContext& context) { matcher_.open(context); }
  void close(const MessageContext& context) { matcher_.close(context); }
  void send(Message& message) { sender_.start(message); }
  void receive(Message& message) { matcher_.post(message); }
  // For each message of a failed context. One that a transfer uses completes when that ends.
  void withdraw(Message& message) {
    matcher_.withdraw(message);
    sender_.withdraw(message);
    receiver_.withdraw(message);
  }

  // Both do a bounded amount of work, and return whether there was any. The first takes in frames.
  bool poll();
  bool progress() {
    return static_cast<int>(sender_.progress()) + static_cast<int>(receiver_.progress()) > 0;
  }

  // For aborts, queries and answers.
  Outbox& outbox() { return outbox_; }
  MessageContext* find_open(ContextId id) { return matcher_.find_open(id); }
  [[nodiscard]] const Error* find_failure(ContextId id) const { return matcher_.find_failure(id); }
  // Asks whether a silent peer is still there.
  void probe(Peer peer);
  void housekeep();

  // Whether frames have yet to leave, and whether peers have yet to confirm writes.
  [[nodiscard]] bool has_backlog() const;
  [[nodiscard]] bool awaits_confirmation() const { return !sender_.is_idle(); }
  // The memory that frames without a posted receive take.
  [[nodiscard]] std::uint64_t unexpected_bytes() const { return matcher_.unexpected_bytes(); }

  // Delivers what has been sent, waiting no longer than `deadline`.
  void drain(Clock::time_point deadline);
  // Afterwards no buffer is touched, no message completes, and the layer may only be destroyed.
  void disconnect() { network_.disconnect(); }

 private:
  void on_frame(Peer from, std::span<const std::byte> frame) override;
  void on_signal(Token signal) override { receiver_.on_signal(signal); }
  void on_written(Token cookie) override { sender_.on_written(cookie); }
  void on_lost(Peer peer, const std::string& reason) override;
  void on_cut_off(Peer peer, const std::string& reason) override;
  [[nodiscard]] bool is_on_route(Peer peer) const;

  Network& network_;
  MessageUser& user_;
  Outbox outbox_;
  FlowControl flow_;
  Sender sender_;
  Receiver receiver_;
  Matcher matcher_;
  const Transport* polled_ = nullptr;  // the one whose events are coming in
};

}  // namespace sidelane::core
