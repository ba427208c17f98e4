// Algorithms on part of a team, from which the host-aware ones are composed.
#pragma once

#include "algorithms/peers.hpp"
#include "base/function_ref.hpp"

namespace sidelane::core {

inline constexpr int bcast_radix = 4;

// The segments take the trees in turn.
void bcast_down(Builder& build, const Problem& problem, std::span<const Tree> trees, Range data);
// `output` matters at the root only.
void reduce_up(Builder& build, const Problem& problem, std::span<const Tree> trees, Range input,
               Range output);

// `order` lists the ranks as the tree's distances count them, and is needed at the root only.
void gather_up(Builder& build, const Problem& problem, const Tree& tree, std::span<const int> order);
void scatter_down(Builder& build, const Problem& problem, const Tree& tree, std::span<const int> order);

// Both bracket the terms alike, whatever the radix. The reduction ends at the group's number 0.
void allreduce_in_rounds(Builder& build, const Group& group, int radix, Range input, Range output);
void reduce_in_rounds(Builder& build, const Group& group, int radix, Range input, Range output);

// Where the block of each of a group's numbers starts, and the last one ends. It is a function, since a list
// would be as long as the team.
using BlockStarts = FunctionRef<std::uint64_t(int number)>;

void allreduce_in_parts(Builder& build, const Problem& problem, const Group& group, Range input,
                        Range output);
// `finish` is given each segment whose sum over the group has ended on this rank, before that goes to the
// others: where the sum is, and where the result belongs.
void allreduce_on_ring(Builder& build, const Problem& problem, const Group& group, Range input, Range output,
                       FunctionRef<void(Range sum, Range result)> finish);
// On a ring or in parts, as the cost model prefers.
void allreduce_with_fewest_bytes(Builder& build, const Problem& problem, const Group& group, Range input,
                                 Range output);

}  // namespace sidelane::core
