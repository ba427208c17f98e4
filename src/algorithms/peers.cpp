#include "algorithms/peers.hpp"

#include <algorithm>
#include <bit>

namespace sidelane::core {

Group::Group(RankSpan<int> members, int rank, int first)
    : members_(members),
      size_(static_cast<int>(members.size())),
      first_(members.position(first).value()),
      me_(wrap(members.position(rank).value() - first_, size_)) {}

Group::Group(const Hosts& hosts, int place, int rank, int first)
    : hosts_(&hosts),
      place_(place),
      first_rank_(first),
      size_(hosts.count()),
      first_(hosts.of(first)),
      me_(wrap(hosts.of(rank) - first_, size_)) {}

// The parent's number is ours with its lowest non-zero digit cleared.
Tree knomial_tree(const Group& group, int radix) {
  Tree tree;
  const int me = group.me();
  for (int weight = 1; weight < group.size(); weight *= radix) {
    if (const int digit = me / weight % radix; digit != 0) {
      tree.parent = group[me - digit * weight];
      break;
    }
    for (int distance = weight; distance < weight * radix && me + distance < group.size();
         distance += weight) {
      tree.children.push_back(
          {group[me + distance], distance, std::min(weight, group.size() - me - distance)});
      tree.subtree += tree.children.back().subtree;
    }
  }
  return tree;
}

Tree chain(const Group& group) {
  Tree tree;
  tree.subtree = group.size() - group.me();
  if (group.me() > 0) tree.parent = group[group.me() - 1];
  if (tree.subtree > 1) tree.children.push_back({group[group.me() + 1], 1, tree.subtree - 1});
  return tree;
}

Hypercube::Hypercube(const Group& group)
    : group_(group),
      corners_(static_cast<int>(std::bit_floor(static_cast<unsigned>(group.size())))),
      pairs_(group.size() - corners_) {}

}  // namespace sidelane::core
