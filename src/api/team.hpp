// A team as its client sees it: the members, and the count of calls from which each call's id follows.
#pragma once

#include "engine/operation.hpp"

namespace sidelane::core {

// Numbers a series of calls alike on all ranks, without a message.
class Sequence {
 public:
  explicit Sequence(std::uint64_t series = 0, std::uint64_t first = 0) : series_(series), next_(first) {}
  SequenceNumber next() { return {series_, next_++}; }
  // For a team or persistent operation, which is made in order with this series and then runs on its own.
  Sequence branch(std::uint64_t variant = 0);

 private:
  std::uint64_t series_;
  std::uint64_t next_;
};

class Team {
 public:
  // `host_of` covers the whole job.
  Team(Sequence sequence, std::vector<Peer> peers, int rank, std::span<const int> host_of);
  // The same ranks, with a sequence of their own.
  Team(Sequence sequence, const Team& ranks, std::optional<Neighbors> neighbors);

  [[nodiscard]] int rank() const { return topology().rank; }
  [[nodiscard]] int size() const { return topology().size(); }
  [[nodiscard]] const Topology& topology() const { return state_->topology; }
  [[nodiscard]] Peer peer(int rank) const { return (*state_->peers)[rank]; }
  Sequence& sequence() { return sequence_; }
  // For messages.
  void rename(std::string name) const { state_->rename(std::move(name)); }

  // Starts describing a call; the partitions and layouts are left empty.
  void describe(Operation& operation, Collective collective) const;

 private:
  Sequence sequence_;
  std::shared_ptr<TeamState> state_ = std::make_shared<TeamState>();
};

}  // namespace sidelane::core
