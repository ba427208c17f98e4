// What an algorithm is given. Each file states its cost with P ranks, H hosts and n bytes in a block.
#pragma once

#include "algorithms/cost_model.hpp"
#include "schedule/builder.hpp"
#include "schedule/shape.hpp"
#include "schedule/topology.hpp"

namespace sidelane::core {

// Part of the protocol: all ranks must cut their messages alike.
inline constexpr std::uint64_t default_segment_bytes = 256 * KiB;

// How many segments a pipeline keeps in flight where each needs scratch space.
inline constexpr std::uint64_t pipeline_depth = 4;

struct Problem {
  Problem(const Shape& call, const Topology& ranks, const CostModel& network,
          std::uint64_t segment_bytes = default_segment_bytes)
      : shape(call),
        team(ranks),
        costs(network),
        rank(ranks.rank),
        size(ranks.size()),
        segment(std::max<std::uint64_t>(segment_bytes / call.element, 1) * call.element) {}

  [[nodiscard]] Problem with_segment(std::uint64_t bytes) const { return {shape, team, costs, bytes}; }
  [[nodiscard]] const Hosts& hosts() const { return *team.hosts; }

  [[nodiscard]] Range input(int block = 0) const { return shape.input(rank, block); }
  [[nodiscard]] Range output(int block = 0) const { return shape.output(block); }
  [[nodiscard]] Range whole_input() const { return {input().space, 0, shape.send.total()}; }
  [[nodiscard]] Range whole_output() const { return {Space::receive, 0, shape.receive.total()}; }

  [[nodiscard]] std::uint64_t segments(std::uint64_t bytes) const { return (bytes + segment - 1) / segment; }
  // Short segments come in greater number, so that as many bytes cover a link's round trip.
  [[nodiscard]] std::uint64_t segments_in_flight() const {
    return pipeline_depth * std::clamp<std::uint64_t>(default_segment_bytes / segment, 1, 8);
  }
  [[nodiscard]] Range segment_of(Range range, std::uint64_t index) const {
    return range.slice(index * segment, segment);
  }

  [[nodiscard]] Partition even_parts(Range whole, int count) const {
    return Partition::even(whole.bytes, shape.element, count);
  }

  // Where one of those starts, without the list.
  [[nodiscard]] std::uint64_t even_start(Range whole, std::uint64_t count, std::uint64_t part) const {
    const std::uint64_t elements = whole.bytes / shape.element;
    return (part * (elements / count) + std::min(part, elements % count)) * shape.element;
  }

  const Shape& shape;
  const Topology& team;
  const CostModel& costs;
  int rank;
  int size;
  std::uint64_t segment;
};

// Blocks [first, end) of `whole`.
inline Range blocks_of(Range whole, const Partition& parts, int first, int end) {
  return whole.slice(parts.offset(first), parts.offset(end) - parts.offset(first));
}
inline Range block_of(Range whole, const Partition& parts, int block) {
  return blocks_of(whole, parts, block, block + 1);
}

inline std::uint64_t largest_block(const Partition& parts) {
  std::uint64_t largest = 0;
  for (int block = 0; block < parts.count(); ++block) largest = std::max(largest, parts.bytes(block));
  return largest;
}

// Scratch space that a pipeline uses in turn. Reusing a slot waits for its last use, which bounds the
// pipeline.
class Slots {
 public:
  Slots(Builder& build, std::uint64_t count, std::uint64_t slot_bytes)
      : all_(build.scratch(count * slot_bytes)), count_(count), slot_bytes_(slot_bytes) {}
  // Enough for a pipeline over `bytes`, with `per_segment` slots for each segment in flight.
  Slots(Builder& build, const Problem& problem, std::uint64_t bytes, std::uint64_t per_segment)
      : Slots(build, std::min(problem.segments(bytes), problem.segments_in_flight()) * per_segment,
              std::min(bytes, problem.segment)) {}

  [[nodiscard]] Range get(std::uint64_t turn, std::uint64_t bytes) const {
    return bytes == 0 ? Range{} : all_.slice(turn % count_ * slot_bytes_, bytes);
  }

 private:
  Range all_;
  std::uint64_t count_;
  std::uint64_t slot_bytes_;
};

}  // namespace sidelane::core
