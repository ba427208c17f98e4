#include "schedule/analysis/scenario.hpp"

namespace sidelane::core {
namespace {

std::uint64_t listed_bytes(const Shape& shape, const Topology& team, Direction direction, int block,
                           BlockBytes bytes) {
  const CollectiveTraits& kind = traits(shape.collective);
  const bool sending = direction == Direction::send;
  const Parts parts = sending ? kind.send : kind.receive;
  int peer = kind.rooted() ? shape.root : team.rank;
  if (parts == Parts::per_neighbor) {
    peer = (sending ? team.neighbors->destinations : team.neighbors->sources)[block];
    if (peer == Neighbors::nobody) peer = team.rank;
  } else if (parts != Parts::one) {
    peer = block;
  }
  const int from = sending ? team.rank : peer;
  const int to = sending ? peer : team.rank;
  if (kind.pattern == Pattern::allgather || kind.pattern == Pattern::neighbor_allgather)
    return bytes(from, from);
  return kind.pattern == Pattern::reduce_scatter ? bytes(to, to) : bytes(from, to);
}

}  // namespace

void divide(Shape& shape, const Topology& team, BlockBytes bytes) {
  for (const Direction direction : {Direction::send, Direction::receive}) {
    Partition& partition = direction == Direction::send ? shape.send : shape.receive;
    const int count = team.blocks(shape.collective, direction, shape.root);
    if (traits(shape.collective).form == Form::regular) {
      partition.assign(count, bytes(0, 0));
      continue;
    }
    partition.clear();
    for (int block = 0; block < count; ++block)
      partition.append(listed_bytes(shape, team, direction, block, bytes));
  }
}

Neighbors grid_neighbors(int rank, std::span<const int> extents, bool periodic) {
  Neighbors neighbors;
  neighbors.cartesian = true;
  int stride = 1;
  for (const int extent : extents) stride *= extent;
  for (const int extent : extents) {
    stride /= extent;
    const int here = rank / stride % extent;
    for (const int there : {here - 1, here + 1}) {
      const bool exists = periodic || (there >= 0 && there < extent);
      neighbors.sources.push_back(exists ? rank + ((there + extent) % extent - here) * stride
                                         : Neighbors::nobody);
    }
  }
  neighbors.destinations = neighbors.sources;
  return neighbors;
}

}  // namespace sidelane::core
