// Recursive-doubling allreduce. In round k, ranks that differ in bit k swap their sums, and both add them
// with the lower rank's on the left, so both get the same bits. Steps: log2 P, and 2 more if P is no power of
// two. Bytes: n a step.
#include "algorithms/algorithms.hpp"
#include "algorithms/phases.hpp"

namespace sidelane::core {

void allreduce_by_doubling(Builder& build, const Group& group, Range input, Range output) {
  const Hypercube cube(group);
  if (cube.sits_out()) {
    build.send(cube.mate(), input);
    build.receive(cube.mate(), output);
    return;
  }

  // A new sum cannot overwrite the old one, which is still being sent.
  const Slots slots(build, 2, input.bytes);
  Range sum = input;
  std::uint64_t turn = 0;
  const auto add = [&](int peer, Side side, bool is_last) {
    const Range target = is_last && sum != output ? output : slots.get(turn++, input.bytes);
    build.receive_reduce(peer, side, sum, target);
    sum = target;
  };

  if (cube.paired()) add(cube.mate(), Side::left, false);
  for (int bit = 1; bit < cube.corners(); bit *= 2) {
    const int peer = cube.rank_at(cube.me() ^ bit);
    build.send(peer, sum);
    add(peer, (cube.me() & bit) != 0 ? Side::left : Side::right, 2 * bit == cube.corners());
  }
  if (cube.paired()) build.send(cube.mate(), sum);
  build.copy(sum, output);
}

void recursive_doubling_allreduce(Builder& build, const Problem& problem) {
  allreduce_by_doubling(build, Group(problem), problem.input(), problem.output());
}

}  // namespace sidelane::core
