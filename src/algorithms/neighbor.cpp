// The neighbourhood collectives: one message along each edge, all at once.
// Steps: 1. Bytes: n for each destination.
#include "algorithms/algorithms.hpp"

namespace sidelane::core {

void direct_neighbor_exchange(Builder& build, const Problem& problem) {
  const Neighbors& neighbors = *problem.team.neighbors;
  const bool one_input = traits(problem.shape.collective).send == Parts::one;
  for (int edge = 0; edge < std::ssize(neighbors.destinations); ++edge) {
    const int to = neighbors.destinations[edge];
    if (to != Neighbors::nobody) build.send(to, problem.input(one_input ? 0 : edge));
  }
  // Messages between two ranks pair up in order. On a grid, the first was sent down and so comes from above.
  for (int i = 0; i < std::ssize(neighbors.sources); ++i) {
    const int edge = neighbors.cartesian ? i ^ 1 : i;
    const int from = neighbors.sources[edge];
    if (from != Neighbors::nobody) build.receive(from, problem.output(edge));
  }
}

}  // namespace sidelane::core
