// One collective as all its ranks see it, for the checker and the simulator.
#pragma once

#include <vector>

#include "base/function_ref.hpp"
#include "schedule/schedule.hpp"
#include "schedule/shape.hpp"
#include "schedule/topology.hpp"

namespace sidelane::core {

struct RankPlan {
  Topology team;
  Shape shape;
  Schedule schedule;
};

using Scenario = std::vector<RankPlan>;

// The bytes that `from` sends `to` in a v or w form. Allgatherv asks with to = from, reduce_scatter with from
// = to.
using BlockBytes = FunctionRef<std::uint64_t(int from, int to)>;

// Fills in the partitions of a shape whose collective and root are set. The regular forms use bytes(0, 0).
void divide(Shape& shape, const Topology& team, BlockBytes bytes);

// Neighbours on a grid, in MPI's order.
Neighbors grid_neighbors(int rank, std::span<const int> extents, bool periodic);

}  // namespace sidelane::core
