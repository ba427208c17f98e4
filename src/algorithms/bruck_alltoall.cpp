// Bruck's all-to-all. Block i of the working array must travel i ranks up. In round r, all blocks whose
// number has d as its digit r travel d k^r ranks, in one message. For small blocks, where messages cost more
// than bytes. The radix k is 2 within a host. Steps: ceil(log_k P). Bytes: about n P (k - 1) / k a step.
#include "algorithms/algorithms.hpp"
#include "algorithms/peers.hpp"

namespace sidelane::core {

void bruck_alltoall(Builder& build, const Problem& problem) {
  const Group ring(problem);
  const std::uint64_t block = problem.shape.agreed_bytes();
  const int radix = problem.hosts().count() > 1 ? problem.costs.alltoall_radix(problem.size, block) : 2;
  const Range input = problem.whole_input();
  const Range work = build.scratch(input.bytes);
  const Range outgoing = build.scratch(input.bytes);
  const Range incoming = build.scratch(input.bytes);

  const std::uint64_t below = problem.rank * block;
  build.copy(input.slice(below, input.bytes), work.slice(0, input.bytes - below));
  build.copy(input.slice(0, below), work.slice(input.bytes - below, below));

  for (int weight = 1; weight < problem.size; weight *= radix) {
    std::uint64_t start = 0;
    for (int distance = weight; distance < std::min(weight * radix, problem.size); distance += weight) {
      // The blocks that travel lie in runs of `weight`. Returns their bytes.
      const auto for_each_run = [&](const auto& move) {
        std::uint64_t packed = 0;
        for (int first = distance; first < problem.size; first += weight * radix) {
          const Range run = work.slice(first * block, weight * block);
          move(run, start + packed);
          packed += run.bytes;
        }
        return packed;
      };
      const std::uint64_t bytes =
          for_each_run([&](Range run, auto at) { build.copy(run, outgoing.slice(at, run.bytes)); });
      build.send(ring[problem.rank + distance], outgoing.slice(start, bytes));
      build.receive(ring[problem.rank - distance], incoming.slice(start, bytes));
      start += for_each_run([&](Range run, auto at) { build.copy(incoming.slice(at, run.bytes), run); });
    }
  }

  for (int i = 0; i < problem.size; ++i)
    build.copy(work.slice(i * block, block), problem.output(ring[problem.rank - i]));
}

}  // namespace sidelane::core
