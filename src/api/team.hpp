// A team as its client sees it: the members, and the count of calls from which each call's id follows.
#pragma once

#include "engine/operation.hpp"

namespace sidelane::core {

// Numbers a series of calls alike on all ranks, without a message.
class Sequence {
 public:
  explicit Sequence(std::uint64_t series = 0, std::uint64_t first = 0) : series_(series), next_(first) {}
  Turn next() { return {series_, next_++}; }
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
  [[nodiscard]] const Topology& topology() const { return membership_->topology; }
  [[nodiscard]] Peer peer(int rank) const { return (*membership_->peers)[rank]; }
  Sequence& sequence() { return sequence_; }
  // For messages.
  void rename(std::string name) const { membership_->rename(std::move(name)); }

  // Starts describing a call; the partitions and layouts are left empty.
  void describe(Operation& operation, Collective collective) const;

 private:
  Sequence sequence_;
  std::shared_ptr<Membership> membership_ = std::make_shared<Membership>();
};

}  // namespace sidelane::core
