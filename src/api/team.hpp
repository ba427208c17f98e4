// A team as its client sees it: the members, and the count of calls from which each call's id follows.
#pragma once

#include "engine/shm_collectives/hierarchical_backend.hpp"
#include "engine/shm_collectives/shm_backend.hpp"

namespace sidelane::core {

class Team {
 public:
  Team(Sequence sequence, std::shared_ptr<TeamState> state) : sequence_(sequence), state_(std::move(state)) {}
  // The same ranks, with a sequence of their own.
  Team(Sequence sequence, const Team& ranks, std::optional<Neighbors> neighbors);

  [[nodiscard]] int rank() const { return topology().rank; }
  [[nodiscard]] int size() const { return topology().size(); }
  [[nodiscard]] const Topology& topology() const { return state_->topology; }
  [[nodiscard]] Peer peer(int rank) const { return (*state_->peers)[rank]; }
  [[nodiscard]] const RouteTable& routes() const { return *state_->routes; }
  Sequence& sequence() { return sequence_; }
  // For messages.
  void rename(std::string name) const { state_->rename(std::move(name)); }

  // Starts describing a call; the partitions and layouts are left empty.
  void describe(Operation& operation, Collective collective) const {
    if (operation.team != state_) operation.team = state_;
    operation.describe(collective);
  }

  // What a team needs for blocking calls. Its context makes that at the first one, without a message.
  struct Blocking {
    ExecutorBackend executor;
    // Whichever the team's routes name.
    std::optional<ShmBackend> shared_memory;
    std::optional<HierarchicalBackend> hierarchical;
    Operation call;  // used again and again, since a team makes one call at a time
  };
  // Null before that.
  Blocking* blocking() { return blocking_.get(); }

 private:
  friend class Context;

  Sequence sequence_;
  std::shared_ptr<TeamState> state_;
  std::shared_ptr<Blocking> blocking_;
};

}  // namespace sidelane::core
