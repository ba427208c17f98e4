// Reduction up a tree, segment by segment: a rank folds its children's sums into its own and passes that on.
// Binomial: ceil(log2 P) steps; the root receives n ceil(log2 P) bytes. For latency.
// Pipelined, along a chain: P - 2 + n / segment steps; no rank receives more than n bytes. For bandwidth.
#include "algorithms/algorithms.hpp"
#include "algorithms/phases.hpp"

namespace sidelane::core {
namespace {

void reduce_to_root(Builder& build, const Problem& problem, const Tree& tree) {
  reduce_up(build, problem, tree, problem.input(), tree.parent ? Range{} : problem.output());
}

}  // namespace

void reduce_up(Builder& build, const Problem& problem, const Tree& tree, Range input, Range output) {
  const bool is_inner = tree.parent && !tree.children.empty();
  const Slots slots(build, problem, is_inner ? input.bytes : 0, 1);
  for (std::uint64_t i = 0; i < problem.segments(input.bytes); ++i) {
    Range sum = problem.segment_of(input, i);
    const Range target = is_inner ? slots.get(i, sum.bytes) : problem.segment_of(output, i);
    for (const Tree::Child& child : tree.children) {
      build.receive_reduce(child.rank, Side::right, sum, target);
      sum = target;
    }
    if (tree.parent) {
      build.send(*tree.parent, sum);
    } else {
      build.copy(sum, target);
    }
  }
}

void binomial_reduce(Builder& build, const Problem& problem) {
  reduce_to_root(build, problem, knomial_tree(Group(problem, problem.shape.root), 2));
}

void pipelined_reduce(Builder& build, const Problem& problem) {
  reduce_to_root(build, problem, chain(Group(problem, problem.shape.root)));
}

}  // namespace sidelane::core
