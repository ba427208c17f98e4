// Binomial gather and scatter: each rank holds its subtree's blocks, numbered from the root, in scratch
// space. Steps: ceil(log2 P). Bytes: (P - 1) n at the root; a block travels up to log2 P times.
#include "algorithms/algorithms.hpp"
#include "algorithms/peers.hpp"

namespace sidelane::core {
namespace {

struct Subtree {
  Subtree(Builder& build, const Problem& problem)
      : tree(knomial_tree(Group(problem, problem.shape.root), 2)),
        block(problem.shape.agreed_bytes()),
        all(build.scratch(tree.subtree * block)),
        before_root(problem.shape.root * block) {}

  [[nodiscard]] Range own() const { return all.slice(0, block); }
  [[nodiscard]] Range of(const Tree::Child& child) const {
    return all.slice(child.distance * block, child.subtree * block);
  }
  // At the root: the blocks of the ranks above it, and then of those below.
  [[nodiscard]] Range above_root() const { return all.slice(block, all.bytes - before_root - block); }
  [[nodiscard]] Range below_root() const { return all.slice(all.bytes - before_root, before_root); }

  Tree tree;
  std::uint64_t block;
  Range all;
  std::uint64_t before_root;
};

}  // namespace

void binomial_gather(Builder& build, const Problem& problem) {
  const Subtree held(build, problem);
  for (const Tree::Child& child : held.tree.children) build.receive(child.rank, held.of(child));
  if (held.tree.parent) {
    build.copy(problem.input(), held.own());
    build.send(*held.tree.parent, held.all);
    return;
  }
  const Range output = problem.whole_output();
  build.copy(problem.input(), problem.output(problem.rank));
  build.copy(held.above_root(), output.slice(held.before_root + held.block, output.bytes));
  build.copy(held.below_root(), output.slice(0, held.before_root));
}

void binomial_scatter(Builder& build, const Problem& problem) {
  const Subtree held(build, problem);
  if (held.tree.parent) {
    build.receive(*held.tree.parent, held.all);
  } else {
    const Range input = problem.whole_input();
    build.copy(input.slice(held.before_root + held.block, input.bytes), held.above_root());
    build.copy(input.slice(0, held.before_root), held.below_root());
  }
  const auto& children = held.tree.children;
  for (auto child = children.rbegin(); child != children.rend(); ++child)
    build.send(child->rank, held.of(*child));
  if (!problem.shape.in_place)
    build.copy(held.tree.parent ? held.own() : problem.input(problem.rank), problem.output());
}

}  // namespace sidelane::core
