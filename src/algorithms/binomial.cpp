// Gather and scatter on a tree: each rank holds its subtree's blocks in scratch space.
// Binomial: ceil(log2 P) steps. Bytes: (P - 1) n at the root; a block travels up to log2 P times.
#include "algorithms/algorithms.hpp"
#include "algorithms/phases.hpp"

namespace sidelane::core {
namespace {

struct Subtree {
  Subtree(Builder& build, const Problem& problem, const Tree& tree)
      : block(problem.shape.agreed_bytes()), all(build.scratch(tree.subtree * block)) {}

  [[nodiscard]] Range own() const { return all.slice(0, block); }
  [[nodiscard]] Range of(const Tree::Child& child) const {
    return all.slice(child.distance * block, child.subtree * block);
  }
  // At the root: the others' blocks here and in `whole`, in runs of ascending ranks.
  void for_each_run(std::span<const int> order, Range whole, const auto& visit) const {
    for (std::size_t first = 1, end = 1; first < order.size(); first = end) {
      while (++end < order.size() && order[end] == order[end - 1] + 1) {
      }
      const std::uint64_t bytes = (end - first) * block;
      visit(all.slice(first * block, bytes), whole.slice(order[first] * block, bytes));
    }
  }

  std::uint64_t block;
  Range all;
};

std::vector<int> order_at_root(const Problem& problem) {
  std::vector<int> order(problem.rank == problem.shape.root ? problem.size : 0);
  for (int i = 0; i < std::ssize(order); ++i) order[i] = (problem.rank + i) % problem.size;
  return order;
}

}  // namespace

void gather_up(Builder& build, const Problem& problem, const Tree& tree, std::span<const int> order) {
  const Subtree held(build, problem, tree);
  for (const Tree::Child& child : tree.children) build.receive(child.rank, held.of(child));
  if (tree.parent) {
    build.copy(problem.input(), held.own());
    build.send(*tree.parent, held.all);
    return;
  }
  build.copy(problem.input(), problem.output(problem.rank));
  held.for_each_run(order, problem.whole_output(), [&](Range here, Range there) { build.copy(here, there); });
}

void scatter_down(Builder& build, const Problem& problem, const Tree& tree, std::span<const int> order) {
  const Subtree held(build, problem, tree);
  if (tree.parent) {
    build.receive(*tree.parent, held.all);
  } else {
    held.for_each_run(order, problem.whole_input(),
                      [&](Range here, Range there) { build.copy(there, here); });
  }
  for (auto child = tree.children.rbegin(); child != tree.children.rend(); ++child)
    build.send(child->rank, held.of(*child));
  if (!problem.shape.in_place)
    build.copy(tree.parent ? held.own() : problem.input(problem.rank), problem.output());
}

void binomial_gather(Builder& build, const Problem& problem) {
  gather_up(build, problem, knomial_tree(Group(problem, problem.shape.root), 2), order_at_root(problem));
}

void binomial_scatter(Builder& build, const Problem& problem) {
  scatter_down(build, problem, knomial_tree(Group(problem, problem.shape.root), 2), order_at_root(problem));
}

}  // namespace sidelane::core
