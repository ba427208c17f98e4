// What an algorithm may know about a team.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "bootstrap/hosts.hpp"
#include "schedule/collective.hpp"

namespace sidelane::core {

struct Neighbors {
  static constexpr int nobody = -1;  // beyond the edge of a grid

  std::vector<int> sources;
  std::vector<int> destinations;
  // Listed as (down, up) per dimension. What goes down arrives from above, even when both are one rank.
  bool cartesian = false;
};

enum class Direction { send, receive };

struct Topology {
  int rank = 0;
  std::shared_ptr<const Hosts> hosts;
  std::optional<Neighbors> neighbors;

  [[nodiscard]] int size() const { return hosts->ranks(); }
  // How many blocks this rank's send or receive buffer holds.
  [[nodiscard]] int blocks(Collective collective, Direction direction, int root) const {
    const bool sending = direction == Direction::send;
    switch (sending ? traits(collective).send : traits(collective).receive) {
      case Parts::none: break;
      case Parts::one: return 1;
      case Parts::one_at_root: return rank == root ? 1 : 0;
      case Parts::per_rank: return size();
      case Parts::per_rank_at_root: return rank == root ? size() : 0;
      case Parts::per_neighbor:
        return static_cast<int>((sending ? neighbors->destinations : neighbors->sources).size());
    }
    return 0;
  }
};

}  // namespace sidelane::core
