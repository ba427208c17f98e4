#include "schedule/topology.hpp"

#include <unordered_map>

namespace sidelane::core {

Hosts::Hosts(std::span<const int> labels) {
  std::unordered_map<int, int> numbers;
  for (const int label : labels) {
    const auto [entry, is_new] = numbers.try_emplace(label, count());
    if (is_new) members_.emplace_back();
    members_[entry->second].push_back(ranks());
    host_of_.push_back(entry->second);
  }
}

int Topology::blocks(Collective collective, Direction direction, int root) const {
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

}  // namespace sidelane::core
