// A team as its client sees it: the members, and the count of calls from which each call's id follows.
#pragma once

#include "engine/shm_collectives/shm_backend.hpp"

namespace sidelane::core {

class Team {
 public:
  Team(Sequence sequence, PeerSpan peers, int rank, const Hosts& job);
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
  void describe(Operation& operation, Collective collective) const {
    if (operation.team != state_) operation.team = state_;
    operation.describe(collective);
  }

  // What a team needs for blocking calls. Its context makes that at the first one.
  struct Blocking {
    Operation call;  // used again and again, since a team makes one call at a time
    std::vector<std::unique_ptr<CollectiveBackend>> backends;  // the executor is last
    ShmBackend* shared_memory = nullptr;                       // the first, if that takes calls of any size
  };
  // Null before the first blocking call, and unless there is such a back end.
  Blocking* in_shared_memory() {
    return blocking_ && blocking_->shared_memory != nullptr ? blocking_.get() : nullptr;
  }

 private:
  friend class Context;

  Sequence sequence_;
  std::shared_ptr<TeamState> state_;
  std::shared_ptr<Blocking> blocking_;
};

}  // namespace sidelane::core
