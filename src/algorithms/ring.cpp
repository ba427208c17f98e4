// Ring algorithms: blocks travel from each rank to the next, cut into segments that follow one another.
// Allgather and reduce-scatter: P - 1 steps, (P - 1) n bytes.
// Allreduce, which is one after the other on P parts of the vector: 2 (P - 1) steps, 2 n (P - 1) / P bytes.
#include "algorithms/algorithms.hpp"
#include "algorithms/phases.hpp"

namespace sidelane::core {
namespace {

// One segment of every block, on its way round.
struct Lap {
  [[nodiscard]] Range part(Range whole, int block) const {
    return problem.segment_of(block_of(whole, parts, wrap(block, ring.size())), segment);
  }

  // Each rank passes on what it has just received, starting with `own`.
  void allgather(Range own, Range output) const {
    for (int step = 1; step < ring.size(); ++step) {
      build.send(ring[ring.me() + 1], own);
      own = part(output, ring.me() - step);
      build.receive(ring[ring.me() - 1], own);
    }
  }

  // A block's sum starts just after its owner and picks up one term at each rank. Returns where ours ends.
  Range reduce_scatter(Range input, const auto& place_for_sum) const {
    Range sum = part(input, ring.me() - 1);
    for (int step = 1; step < ring.size(); ++step) {
      const int block = ring.me() - 1 - step;
      build.send(ring[ring.me() + 1], sum);
      sum = place_for_sum(step, block);
      build.receive_reduce(ring[ring.me() - 1], Side::left, part(input, block), sum);
    }
    return sum;
  }

  Builder& build;
  const Problem& problem;
  const Group& ring;
  const Partition& parts;
  std::uint64_t segment = 0;
};

void for_each_lap(Lap lap, const auto& go_round) {
  const std::uint64_t laps = lap.problem.segments(largest_block(lap.parts));
  for (; lap.segment < laps; ++lap.segment) go_round(lap);
}

}  // namespace

void ring_allgather(Builder& build, const Problem& problem) {
  if (problem.size == 2) {  // nothing is passed on, so segments would only add messages
    build.send(1 - problem.rank, problem.input());
    build.receive(1 - problem.rank, problem.output(1 - problem.rank));
  } else {
    for_each_lap({build, problem, Group(problem), problem.shape.receive}, [&](const Lap& lap) {
      lap.allgather(problem.segment_of(problem.input(), lap.segment), problem.whole_output());
    });
  }
  build.copy(problem.input(), problem.output(problem.rank));
}

void ring_reduce_scatter(Builder& build, const Problem& problem) {
  const Range input = problem.whole_input();
  // Two slots a lap: one is being sent while the other is being filled.
  const Slots slots(build, problem, problem.size > 2 ? largest_block(problem.shape.send) : 0, 2);
  // In place, the result overwrites input that later laps still need.
  const Range result = problem.shape.in_place ? build.scratch(problem.output().bytes) : problem.output();
  for_each_lap({build, problem, Group(problem), problem.shape.send}, [&](const Lap& lap) {
    const Range target = problem.segment_of(result, lap.segment);
    const Range sum = lap.reduce_scatter(input, [&](int step, int block) {
      return step == problem.size - 1 ? target
                                      : slots.get(2 * lap.segment + step % 2, lap.part(input, block).bytes);
    });
    build.copy(sum, target);
  });
  build.copy(result, problem.output());
}

void allreduce_on_ring(Builder& build, const Problem& problem, const Group& group, Range input, Range output,
                       FunctionRef<void(Range, Range)> finish) {
  for_each_lap({build, problem, group, problem.even_parts(input, group.size())}, [&](const Lap& lap) {
    const Range sum =
        lap.reduce_scatter(input, [&](int /*step*/, int block) { return lap.part(output, block); });
    finish(sum, lap.part(output, group.me()));
    lap.allgather(lap.part(output, group.me()), output);
  });
}

void allreduce_with_fewest_bytes(Builder& build, const Problem& problem, const Group& group, Range input,
                                 Range output) {
  if (problem.costs.prefers_ring(group.size(), input.bytes)) {
    return allreduce_on_ring(build, problem, group, input, output,
                             [&](Range sum, Range result) { build.copy(sum, result); });
  }
  for (std::uint64_t i = 0; i < problem.segments(input.bytes); ++i)
    allreduce_in_parts(build, problem, group, problem.segment_of(input, i), problem.segment_of(output, i));
}

void ring_allreduce(Builder& build, const Problem& problem) {
  allreduce_on_ring(build, problem, Group(problem), problem.input(), problem.output(),
                    [&](Range sum, Range result) { build.copy(sum, result); });
}

}  // namespace sidelane::core
