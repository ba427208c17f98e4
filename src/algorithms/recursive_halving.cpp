// Recursive halving. In each round a rank gives half of its remaining blocks to a partner and sums the other
// half. Reduce-scatter: log2 P steps, (P - 1) n bytes. Rabenseifner's allreduce then gathers the sums by
// retracing the rounds: 2 log2 P steps, 2 n (P - 1) / P bytes. Both take 2 more steps if P is no power of
// two.
#include "algorithms/algorithms.hpp"
#include "algorithms/phases.hpp"

namespace sidelane::core {
namespace {

// The `count` blocks, aligned to `count`, that hold block `corner`.
Range half(Range whole, BlockStarts parts, int corner, int count) {
  const int first = corner / count * count;
  return whole.slice(parts(first), parts(first + count) - parts(first));
}

// Returns the vector, `input` or `work`, in which this corner's block is summed.
Range halve(Builder& build, const Hypercube& cube, BlockStarts parts, Range input, Range work) {
  Range sums = input;
  if (cube.paired()) build.receive_reduce(cube.mate(), Side::left, std::exchange(sums, work), work);
  for (int count = cube.corners() / 2; count > 0; count /= 2) {
    const int partner = cube.me() ^ count;
    build.send(cube.rank_at(partner), half(sums, parts, partner, count));
    build.receive_reduce(cube.rank_at(partner), Side::left, half(sums, parts, cube.me(), count),
                         half(work, parts, cube.me(), count));
    sums = work;
  }
  return sums;
}

// A rank that sits out hands over its input and waits for its output.
bool sit_out(Builder& build, const Hypercube& cube, Range input, Range output) {
  if (!cube.sits_out()) return false;
  build.send(cube.mate(), input);
  build.receive(cube.mate(), output);
  return true;
}

}  // namespace

void recursive_halving_reduce_scatter(Builder& build, const Problem& problem) {
  const Hypercube cube{Group(problem)};
  if (sit_out(build, cube, problem.whole_input(), problem.output())) return;
  const Partition& blocks = problem.shape.send;
  const auto parts = [&](int corner) { return blocks.offset(cube.first_number(corner)); };
  const Range sums = halve(build, cube, parts, problem.whole_input(), build.scratch(blocks.total()));
  if (cube.paired()) build.send(cube.mate(), block_of(sums, blocks, cube.mate()));
  build.copy(block_of(sums, blocks, problem.rank), problem.output());
}

void rabenseifner_allreduce(Builder& build, const Problem& problem) {
  const Hypercube cube{Group(problem)};
  const Range input = problem.input();
  const Range output = problem.output();
  if (sit_out(build, cube, input, output)) return;
  const auto parts = [&](int corner) { return problem.even_start(input, cube.corners(), corner); };
  build.copy(halve(build, cube, parts, input, output), output);
  for (int count = 1; count < cube.corners(); count *= 2) {
    const int partner = cube.me() ^ count;
    build.send(cube.rank_at(partner), half(output, parts, cube.me(), count));
    build.receive(cube.rank_at(partner), half(output, parts, partner, count));
  }
  if (cube.paired()) build.send(cube.mate(), output);
}

}  // namespace sidelane::core
