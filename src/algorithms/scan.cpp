// Prefix reductions.
// Recursive doubling: in round k a rank adds the running sum of the rank 2^k below it. ceil(log2 P) steps of
// n bytes. Exscan first shifts the inputs up one rank, which takes one step more. Pipelined: the running sum
// passes from rank to rank. P - 2 + n / segment steps, n bytes.
#include "algorithms/algorithms.hpp"

namespace sidelane::core {
namespace {

// Scans `sum` over the ranks from `first` on.
void scan_by_doubling(Builder& build, const Problem& problem, int first, Range sum) {
  // A new sum goes elsewhere, or it would have to wait until the old one has been sent.
  const Slots slots(build, 2, sum.bytes);
  std::uint64_t turn = 0;
  for (int distance = 1; distance < problem.size - first; distance *= 2) {
    if (problem.rank + distance < problem.size) build.send(problem.rank + distance, sum);
    if (problem.rank - distance < first) continue;
    const Range target = slots.get(turn++, sum.bytes);
    build.receive_reduce(problem.rank - distance, Side::left, std::exchange(sum, target), target);
  }
  build.copy(sum, problem.output());
}

}  // namespace

void recursive_doubling_scan(Builder& build, const Problem& problem) {
  scan_by_doubling(build, problem, 0, problem.input());
}

void recursive_doubling_exscan(Builder& build, const Problem& problem) {
  if (problem.rank + 1 < problem.size) build.send(problem.rank + 1, problem.input());
  if (problem.rank == 0) return;
  const Range shifted = build.scratch(problem.input().bytes);
  build.receive(problem.rank - 1, shifted);
  scan_by_doubling(build, problem, 1, shifted);
}

void pipelined_scan(Builder& build, const Problem& problem) {
  for (std::uint64_t i = 0; i < problem.segments(problem.input().bytes); ++i) {
    const Range own = problem.segment_of(problem.input(), i);
    const Range sum = problem.segment_of(problem.output(), i);
    if (problem.rank == 0) {
      build.copy(own, sum);
    } else {
      build.receive_reduce(problem.rank - 1, Side::left, own, sum);
    }
    if (problem.rank + 1 < problem.size) build.send(problem.rank + 1, sum);
  }
}

void pipelined_exscan(Builder& build, const Problem& problem) {
  const bool is_first = problem.rank == 0;
  const bool is_last = problem.rank + 1 == problem.size;
  const Slots slots(build, problem, is_first || is_last ? 0 : problem.input().bytes, 1);
  for (std::uint64_t i = 0; i < problem.segments(problem.input().bytes); ++i) {
    const Range own = problem.segment_of(problem.input(), i);
    if (is_first) {
      if (!is_last) build.send(1, own);
      continue;
    }
    const Range below = problem.segment_of(problem.output(), i);
    if (is_last) {
      build.receive(problem.rank - 1, below);
      continue;
    }
    const Range sum = slots.get(i, own.bytes);
    build.copy(own, sum);
    build.receive(problem.rank - 1, below);
    build.reduce(below, sum);
    build.send(problem.rank + 1, sum);
  }
}

}  // namespace sidelane::core
