// Bruck's allgather. In round k a rank has the 2^k blocks from its own on, sends them 2^k ranks down, and
// gets as many from above. The blocks stay in their final places, so a run that wraps round goes as two
// messages. Steps: ceil(log2 P). Bytes: (P - 1) n.
//
// Run backwards it is a reduce-scatter, and the two make an allreduce that sends the fewest bytes
// on any number of ranks. Steps: 2 ceil(log2 P). Bytes: 2 n (P - 1) / P.
#include <array>
#include <bit>

#include "algorithms/algorithms.hpp"
#include "algorithms/phases.hpp"

namespace sidelane::core {
namespace {

std::array<Range, 2> run_of(const Group& group, Range all, BlockStarts starts, int number, int count) {
  const int first = wrap(number, group.size());
  const int end = std::min(first + count, group.size());
  return {all.slice(starts(first), starts(end) - starts(first)), all.slice(0, starts(first + count - end))};
}

void allgather(Builder& build, const Group& group, Range all, BlockStarts starts) {
  for (int held = 1; held < group.size(); held *= 2) {
    const int count = std::min(held, group.size() - held);
    for (const Range part : run_of(group, all, starts, group.me(), count))
      build.send(group[group.me() - held], part);
    for (const Range part : run_of(group, all, starts, group.me() + held, count))
      build.receive(group[group.me() + held], part);
  }
}

}  // namespace

void allreduce_in_parts(Builder& build, const Problem& problem, const Group& group, Range input,
                        Range output) {
  const auto starts = [&](int number) { return problem.even_start(output, group.size(), number); };
  const auto run = [&](Range whole, int distance, int count) {
    return run_of(group, whole, starts, group.me() + distance, count);
  };
  Range sums = input;
  for (auto kept = static_cast<int>(std::bit_floor(group.size() - 1U)); kept > 0; kept /= 2) {
    const int count = std::min(kept, group.size() - kept);
    for (const Range part : run(sums, kept, count)) build.send(group[group.me() + kept], part);
    for (const int piece : {0, 1}) {
      build.receive_reduce(group[group.me() - kept], Side::left, run(sums, 0, count).at(piece),
                           run(output, 0, count).at(piece));
      build.copy(run(sums, count, kept - count).at(piece), run(output, count, kept - count).at(piece));
    }
    sums = output;
  }
  build.copy(sums, output);
  allgather(build, group, output, starts);
}

void bruck_allgather(Builder& build, const Problem& problem) {
  build.copy(problem.input(), problem.output(problem.rank));
  allgather(build, Group(problem), problem.whole_output(),
            [&](int rank) { return problem.shape.receive.offset(rank); });
}

}  // namespace sidelane::core
