// Arranges a host's ranks in levels by cache, NUMA node and socket, so that few flags cross each boundary.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "bootstrap/host_topology.hpp"

namespace sidelane::core {

// Up to this many ranks read one another's flags directly. No group of a tree is larger.
inline constexpr std::size_t most_in_a_group = 16;

// The last-level cache, NUMA node and socket that hold all of a rank's cores; -1 where none does.
using Locality = std::array<int, 3>;

// For the ranks that are bound to these cores.
std::vector<Locality> locate(std::span<const cpu_set_t> ranks,
                             const HostTopology& machine = HostTopology::get());

// One rank's place. The lowest rank of a group stands for it on the next level.
struct HostTree {
  // Where ranks share cores, each level would cost a round of scheduling, so the top group is made larger.
  HostTree(std::span<const Locality> ranks, int me, bool is_oversubscribed);

  std::vector<int> top;  // the ranks without a parent, ascending
  std::optional<int> parent;
  std::vector<int> children;  // nearest first
};

}  // namespace sidelane::core
