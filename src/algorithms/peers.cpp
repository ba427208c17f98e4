#include "algorithms/peers.hpp"

#include <algorithm>
#include <bit>

namespace sidelane::core {
namespace {

int position(std::span<const int> members, int rank) {
  return static_cast<int>(std::find(members.begin(), members.end(), rank) - members.begin());
}

}  // namespace

Group::Group(std::span<const int> members, int rank, int first)
    : members_(members),
      size_(static_cast<int>(members.size())),
      first_(position(members, first)),
      me_(wrap(position(members, rank) - first_, size_)) {}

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

std::vector<int> host_leaders(const Hosts& hosts, int root) {
  std::vector<int> leaders(hosts.count());
  for (int host = 0; host < hosts.count(); ++host) leaders[host] = hosts.members(host).front();
  leaders[hosts.of(root)] = root;
  return leaders;
}

}  // namespace sidelane::core
