// Broadcast and allreduce in two levels: one leader of each host talks to the network, and a tree within the
// host does the rest. The data enters each host once, however the ranks are placed. Steps and bytes on the
// network: those of the flat algorithm on H ranks.
#include "algorithms/algorithms.hpp"
#include "algorithms/phases.hpp"

namespace sidelane::core {
namespace {

struct Levels {
  Levels(const Problem& problem, int root)
      : leaders(host_leaders(*problem.team.hosts, root)),
        host(problem.team.hosts->of(problem.rank)),
        local(problem.team.hosts->members(host), problem.rank, leaders[host]) {}

  [[nodiscard]] bool leads() const { return local.me() == 0; }

  std::vector<int> leaders;
  int host;
  Group local;
};

// A chain or ring pays once each of its hops has a segment to carry.
bool fills_pipeline(const Problem& problem, const Group& group) {
  return problem.output().bytes >= group.size() * problem.segment / 2;
}

}  // namespace

void host_aware_bcast(Builder& build, const Problem& problem) {
  const Levels levels(problem, problem.shape.root);
  Tree tree = knomial_tree(levels.local, bcast_radix);
  if (levels.leads()) {
    const Group leaders(levels.leaders, problem.rank, problem.shape.root);
    const Tree across =
        fills_pipeline(problem, leaders) ? chain(leaders) : knomial_tree(leaders, bcast_radix);
    tree.parent = across.parent;
    tree.children.insert(tree.children.end(), across.children.begin(), across.children.end());
  }
  bcast_down(build, problem, tree, problem.output());
}

void host_aware_allreduce(Builder& build, const Problem& problem) {
  const Levels levels(problem, 0);
  const Range output = problem.output();
  reduce_up(build, problem, knomial_tree(levels.local, 2), problem.input(), output);
  if (levels.leads()) {
    const Group leaders(levels.leaders, problem.rank, 0);
    if (fills_pipeline(problem, leaders)) {
      allreduce_on_ring(build, problem, leaders, output, output);
    } else {
      allreduce_by_doubling(build, leaders, output, output);
    }
  }
  bcast_down(build, problem, knomial_tree(levels.local, bcast_radix), output);
}

}  // namespace sidelane::core
