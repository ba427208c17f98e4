// Bruck's allgather. In round k a rank has the 2^k blocks from its own on, sends them 2^k ranks down, and
// gets as many from above. The blocks stay in their final places, so a run that wraps round goes as two
// messages. Steps: ceil(log2 P). Bytes: (P - 1) n.
#include <array>

#include "algorithms/algorithms.hpp"
#include "algorithms/peers.hpp"

namespace sidelane::core {

void bruck_allgather(Builder& build, const Problem& problem) {
  const Group ring(problem);
  const auto run = [&](int first, int count) {
    const int end = std::min(first + count, problem.size);
    return std::array{blocks_of(problem.whole_output(), problem.shape.receive, first, end),
                      blocks_of(problem.whole_output(), problem.shape.receive, 0, first + count - end)};
  };

  build.copy(problem.input(), problem.output(problem.rank));
  for (int distance = 1; distance < problem.size; distance *= 2) {
    const int count = std::min(distance, problem.size - distance);
    const int above = ring[problem.rank + distance];
    for (const Range part : run(problem.rank, count)) build.send(ring[problem.rank - distance], part);
    for (const Range part : run(above, count)) build.receive(above, part);
  }
}

}  // namespace sidelane::core
