// Reduction up a tree, segment by segment: a rank folds its children's sums into its own and passes that on.
// Binomial: ceil(log2 P) steps; the root receives n ceil(log2 P) bytes. For latency.
// Pipelined, along a chain: P - 2 + n / segment steps; no rank receives more than n bytes. For bandwidth.
#include "algorithms/algorithms.hpp"
#include "algorithms/phases.hpp"

namespace sidelane::core {
namespace {

void reduce_to_root(Builder& build, const Problem& problem, const Tree& tree) {
  reduce_up(build, problem, {&tree, 1}, problem.input(), tree.parent ? Range{} : problem.output());
}

}  // namespace

void reduce_up(Builder& build, const Problem& problem, std::span<const Tree> trees, Range input,
               Range output) {
  const auto passes_sums_on = [](const Tree& tree) { return tree.parent && !tree.children.empty(); };
  const Slots slots(build, problem, std::any_of(trees.begin(), trees.end(), passes_sums_on) ? input.bytes : 0,
                    1);
  for (std::uint64_t i = 0; i < problem.segments(input.bytes); ++i) {
    const Tree& tree = trees[i % trees.size()];
    Range sum = problem.segment_of(input, i);
    const Range target = passes_sums_on(tree) ? slots.get(i, sum.bytes) : problem.segment_of(output, i);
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
  reduce_to_root(build, problem, chain(Group(problem, problem.shape.root), Flow::to_root));
}

}  // namespace sidelane::core
