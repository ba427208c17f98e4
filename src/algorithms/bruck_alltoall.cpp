// Bruck's all-to-all. Block i of the working array must travel i ranks up. In round k, all blocks whose
// number has bit k set travel 2^k ranks, in one message. For small blocks, where messages cost more than
// bytes. Steps: ceil(log2 P). Bytes: about n (P / 2) log2 P.
#include "algorithms/algorithms.hpp"
#include "algorithms/peers.hpp"

namespace sidelane::core {

void bruck_alltoall(Builder& build, const Problem& problem) {
  const Group ring(problem);
  const std::uint64_t block = problem.shape.agreed_bytes();
  const Range input = problem.whole_input();
  const Range work = build.scratch(input.bytes);
  const Range outgoing = build.scratch(problem.size / 2 * block);
  const Range incoming = build.scratch(outgoing.bytes);

  const std::uint64_t below = problem.rank * block;
  build.copy(input.slice(below, input.bytes), work.slice(0, input.bytes - below));
  build.copy(input.slice(0, below), work.slice(input.bytes - below, below));

  for (int distance = 1; distance < problem.size; distance *= 2) {
    // The blocks that travel lie in runs of `distance`. Returns their bytes.
    const auto for_each_run = [&](const auto& move) {
      std::uint64_t packed = 0;
      for (int first = distance; first < problem.size; first += 2 * distance) {
        const Range run = work.slice(first * block, distance * block);
        move(run, packed);
        packed += run.bytes;
      }
      return packed;
    };
    const std::uint64_t bytes =
        for_each_run([&](Range run, auto at) { build.copy(run, outgoing.slice(at, run.bytes)); });
    build.send(ring[problem.rank + distance], outgoing.slice(0, bytes));
    build.receive(ring[problem.rank - distance], incoming.slice(0, bytes));
    for_each_run([&](Range run, auto at) { build.copy(incoming.slice(at, run.bytes), run); });
  }

  for (int i = 0; i < problem.size; ++i)
    build.copy(work.slice(i * block, block), problem.output(ring[problem.rank - i]));
}

}  // namespace sidelane::core
