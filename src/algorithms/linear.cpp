// Linear gather and scatter: the root exchanges one message with each rank, all at once.
// Steps: 1, with P - 1 messages at the root. Bytes: (P - 1) n at the root, n elsewhere.
#include "algorithms/algorithms.hpp"

namespace sidelane::core {

void linear_gather(Builder& build, const Problem& problem) {
  build.send(problem.shape.root, problem.input());
  if (problem.rank != problem.shape.root) return;
  for (int rank = 0; rank < problem.size; ++rank) build.receive(rank, problem.output(rank));
}

void linear_scatter(Builder& build, const Problem& problem) {
  const bool is_root = problem.rank == problem.shape.root;
  for (int rank = 0; is_root && rank < problem.size; ++rank) build.send(rank, problem.input(rank));
  if (!problem.shape.in_place) build.receive(problem.shape.root, problem.output());
}

}  // namespace sidelane::core
