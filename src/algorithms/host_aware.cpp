// Broadcast and allreduce in two levels: one leader of each host talks to the network, and a tree within the
// host does the rest. The data enters each host once, however the ranks are placed. Steps and bytes on the
// network: those of the flat algorithm on H ranks.
#include "algorithms/algorithms.hpp"
#include "algorithms/phases.hpp"

namespace sidelane::core {
namespace {

// The ranks of this one's host, from their leader on: the root on its own host, and elsewhere the lowest
// rank.
Group host_group(const Problem& problem, int root) {
  const Hosts& hosts = *problem.team.hosts;
  const int host = hosts.of(problem.rank);
  return {hosts.members(host), problem.rank, host == hosts.of(root) ? root : hosts.members(host).front()};
}

// A chain or ring pays once each of its hops has a segment to carry.
bool fills_pipeline(const Problem& problem, const Group& group) {
  return problem.output().bytes >= group.size() * problem.segment / 2;
}

}  // namespace

void host_aware_bcast(Builder& build, const Problem& problem) {
  const Group local = host_group(problem, problem.shape.root);
  Tree tree = knomial_tree(local, bcast_radix);
  if (local.me() == 0) {
    const Group leaders(*problem.team.hosts, 0, problem.rank, problem.shape.root);
    const Tree across =
        fills_pipeline(problem, leaders) ? chain(leaders) : knomial_tree(leaders, bcast_radix);
    tree.parent = across.parent;
    tree.children.insert(tree.children.end(), across.children.begin(), across.children.end());
  }
  bcast_down(build, problem, tree, problem.output());
}

void host_aware_allreduce(Builder& build, const Problem& problem) {
  const Group local = host_group(problem, 0);
  const Range output = problem.output();
  reduce_up(build, problem, knomial_tree(local, 2), problem.input(), output);
  if (local.me() == 0) {
    const Group leaders(*problem.team.hosts, 0, problem.rank, 0);
    if (fills_pipeline(problem, leaders)) {
      allreduce_on_ring(build, problem, leaders, output, output);
    } else {
      allreduce_by_doubling(build, leaders, output, output);
    }
  }
  bcast_down(build, problem, knomial_tree(local, bcast_radix), output);
}

}  // namespace sidelane::core
