// Pairwise all-to-all: one message to each rank, in an order that spreads the load, a window of them at a
// time. Steps: P - 1. Bytes: (P - 1) n.
#include <array>

#include "algorithms/algorithms.hpp"
#include "algorithms/peers.hpp"

namespace sidelane::core {
namespace {

// Enough to hide a late peer, and too few for all ranks to fall on one receiver.
constexpr std::size_t window = 8;

// In round k, a rank sends k ranks up and receives from k ranks down. Where flows get in each other's way,
// a blocking call's large blocks leave for other hosts one at a time.
void exchange(Builder& build, const Problem& problem) {
  const Group ring(problem);
  std::array<Builder::Handle, window> in_flight;
  Builder::Handle last_large;
  std::size_t sent = 0;
  for (int round = 1; round < problem.size; ++round) {
    const int to = ring[problem.rank + round];
    const int from = ring[problem.rank - round];
    if (const Builder::Handle send = build.send(to, problem.input(to))) {
      const bool takes_link = problem.shape.is_blocking && problem.costs.contention > 1 &&
                              problem.input(to).bytes > problem.costs.eager_limit &&
                              problem.hosts().of(to) != problem.hosts().of(problem.rank);
      build.order(std::exchange(takes_link ? last_large : in_flight[sent++ % window], send), send);
    }
    build.receive(from, problem.output(from));
  }
  build.send(problem.rank, problem.input(problem.rank));
  build.receive(problem.rank, problem.output(problem.rank));
}

// In round k, the ranks that add up to k swap blocks. A segment moves aside before its replacement lands.
void swap_in_place(Builder& build, const Problem& problem) {
  std::uint64_t slot_bytes = 0;
  std::uint64_t segments = 0;
  for (int peer = 0; peer < problem.size; ++peer) {
    if (peer == problem.rank) continue;
    slot_bytes = std::max(slot_bytes, std::min(problem.output(peer).bytes, problem.segment));
    segments += problem.segments(problem.output(peer).bytes);
  }
  const Slots slots(build, std::min<std::uint64_t>(segments, window), slot_bytes);
  std::uint64_t turn = 0;
  for (int round = 0; round < problem.size; ++round) {
    const int peer = wrap(round - problem.rank, problem.size);
    for (std::uint64_t i = 0; peer != problem.rank && i < problem.segments(problem.output(peer).bytes); ++i) {
      const Range segment = problem.segment_of(problem.output(peer), i);
      const Range aside = slots.get(turn++, segment.bytes);
      build.copy(segment, aside);
      build.send(peer, aside);
      build.receive(peer, segment);
    }
  }
}

}  // namespace

void pairwise_alltoall(Builder& build, const Problem& problem) {
  (problem.shape.in_place ? swap_in_place : exchange)(build, problem);
}

}  // namespace sidelane::core
