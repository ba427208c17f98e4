// Brings frames and receives together, in whichever order they come. A frame that comes early is copied to an
// unexpected queue, so that the transport's room is free again at once.
#pragma once

#include <memory_resource>
#include <unordered_map>

#include "messaging/flow_control.hpp"
#include "messaging/receiver.hpp"
#include "messaging/recent_failures.hpp"

namespace sidelane::core {

class Matcher {
 public:
  Matcher(Outbox& outbox, FlowControl& flow, Receiver& receiver, MessageUser& user)
      : outbox_(outbox), flow_(flow), receiver_(receiver), user_(user) {}

  void open(MessageContext& context);
  void close(const MessageContext& context);
  void post(Message& receive);
  void withdraw(Message& message);
  // A frame that starts with an Envelope. False if the peer had no credit for it.
  bool on_frame(Peer peer, std::span<const std::byte> frame);

  MessageContext* find_open(ContextId id);
  [[nodiscard]] const Error* find_failure(ContextId id) const { return failures_.find(id); }
  [[nodiscard]] std::uint64_t unexpected_bytes() const { return unexpected_bytes_; }

 private:
  struct MatchEntry {
    MessageContext* context = nullptr;  // null until it is opened here
    UnexpectedQueue unexpected;
  };

  void match(MessageContext& context, Peer peer, std::span<const std::byte> frame);
  void deliver(Message& receive, std::span<const std::byte> frame);
  void on_abort(Peer peer, const Envelope& envelope, std::span<const std::byte> text);
  void refuse_for(const Error& failure, Peer peer, std::span<const std::byte> frame);
  void refuse(Peer peer, std::span<const std::byte> frame);
  void enqueue(UnexpectedQueue& queue, Peer peer, std::span<const std::byte> frame);
  void take_each(UnexpectedQueue& queue, const auto& use);

  Outbox& outbox_;
  FlowControl& flow_;
  Receiver& receiver_;
  MessageUser& user_;
  std::pmr::unsynchronized_pool_resource nodes_;
  std::pmr::unordered_map<ContextId, MatchEntry> entries_{&nodes_};
  RecentFailures failures_;
  UnexpectedQueue spare_;  // so that a steady exchange allocates nothing
  std::uint64_t unexpected_bytes_ = 0;
};

}  // namespace sidelane::core
