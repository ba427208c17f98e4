// Broadcast down a tree, segment by segment: a rank passes on one segment while it receives the next.
// k-nomial: ceil(log_k P) steps; the root sends (k - 1) n ceil(log_k P) bytes. For latency.
// Pipelined, along a chain: P - 2 + n / segment steps; no rank sends more than n bytes. For bandwidth.
#include "algorithms/algorithms.hpp"
#include "algorithms/phases.hpp"

namespace sidelane::core {
namespace {

// Where all get the data from the root itself, segments would only add round trips.
Problem whole_if(bool is_flat, const Problem& problem) {
  return is_flat ? problem.with_segment(problem.output().bytes) : problem;
}

}  // namespace

void bcast_down(Builder& build, const Problem& problem, std::span<const Tree> trees, Range data) {
  for (std::uint64_t i = 0; i < problem.segments(data.bytes); ++i) {
    const Tree& tree = trees[i % trees.size()];
    const Range segment = problem.segment_of(data, i);
    if (tree.parent) build.receive(*tree.parent, segment);
    // The largest subtree has the longest way to go.
    for (auto child = tree.children.rbegin(); child != tree.children.rend(); ++child)
      build.send(child->rank, segment);
  }
}

void knomial_bcast(Builder& build, const Problem& problem) {
  bcast_down(build, whole_if(problem.size <= bcast_radix, problem),
             std::array{knomial_tree(Group(problem, problem.shape.root), bcast_radix)}, problem.output());
}

void pipelined_bcast(Builder& build, const Problem& problem) {
  bcast_down(build, whole_if(problem.size <= 2, problem),
             std::array{chain(Group(problem, problem.shape.root), Flow::from_root)}, problem.output());
}

}  // namespace sidelane::core
