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

Tree chain(const Group& group, Flow flow) {
  const int outwards = flow == Flow::from_root ? 1 : -1;
  const int depth = wrap(outwards * group.me(), group.size());
  Tree tree;
  if (depth > 0) tree.parent = group[group.me() - outwards];
  if (depth < group.size() - 1) tree.children.push_back({.rank = group[group.me() + outwards]});
  return tree;
}

// A heap's first half has the children, and the second tree counts the ranks backwards.
std::array<Tree, 2> double_tree(const Group& group) {
  const auto tree = [&](int direction) {
    const int me = wrap(direction * group.me(), group.size());
    Tree heap;
    if (me > 0) heap.parent = group[direction * (me / 2)];
    for (const int child : {2 * me + 1, 2 * me}) {
      if (child > 0 && child < group.size()) heap.children.push_back({.rank = group[direction * child]});
    }
    return heap;
  };
  return {tree(1), tree(-1)};
}

Hypercube::Hypercube(const Group& group)
    : group_(group),
      corners_(static_cast<int>(std::bit_floor(static_cast<unsigned>(group.size())))),
      pairs_(group.size() - corners_) {}

}  // namespace sidelane::core
