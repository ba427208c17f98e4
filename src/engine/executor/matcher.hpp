// Brings frames and steps together, in whichever order they come, and checks that they agree.
#pragma once

#include <deque>
#include <memory_resource>
#include <unordered_map>

#include "engine/executor/history.hpp"
#include "engine/executor/receiver.hpp"

namespace sidelane::core {

// A frame that comes early is copied aside, so that its room goes back to the sender at once.
class Matcher {
 public:
  Matcher(Outbox& outbox, Receiver& receiver, DependencyTracker& tracker, Listener& listener)
      : outbox_(outbox), receiver_(receiver), tracker_(tracker), listener_(listener) {}

  void open(Operation& operation);
  void close(const Operation& operation);
  void listen(StepRef step);
  // For a failed operation: ends the receives that nothing is writing to, and tells the peers.
  void withdraw(Operation& operation);

  void on_frame(Peer peer, std::span<const std::byte> frame);

  // Null unless it is running here, or has failed here.
  Operation* find_open(OperationId id);
  const Error* find_failure(OperationId id);
  [[nodiscard]] const History& history() const { return history_; }

  void for_each_open(const auto& visit) {
    for (auto& [id, meeting] : meetings_) {
      if (meeting.operation != nullptr) visit(*meeting.operation);
    }
  }

 private:
  struct MatchEntry {
    Operation* operation = nullptr;  // null until it starts here
    HeldId held = HeldId::none;
    std::optional<Error> failure;  // outlives the operation, to answer frames that come late
  };
  struct UnexpectedMessage {
    HeldId next = HeldId::none;
    Peer peer{};
    std::vector<std::byte> frame;
  };

  void dispatch(MatchEntry& meeting, Peer peer, std::span<const std::byte> frame);
  void deliver(StepRef step, std::span<const std::byte> frame);
  void on_stray(const History::Finished& finished, Peer peer, std::span<const std::byte> frame);
  void on_abort(MatchEntry& meeting, const Envelope& envelope, std::span<const std::byte> text);
  void pass_on(const Error& failure, Peer peer, std::span<const std::byte> frame);
  void refuse(Peer peer, std::span<const std::byte> frame);
  void hold(HeldId& list, Peer peer, std::span<const std::byte> frame);
  void take_each(HeldId& list, const auto& use);

  Outbox& outbox_;
  Receiver& receiver_;
  DependencyTracker& tracker_;
  Listener& listener_;
  History history_;
  bool has_reported_stray_ = false;
  std::pmr::unsynchronized_pool_resource nodes_;
  std::pmr::unordered_map<OperationId, MatchEntry> meetings_{&nodes_};
  std::deque<UnexpectedMessage> held_;
  std::vector<HeldId> free_held_;
};

}  // namespace sidelane::core
