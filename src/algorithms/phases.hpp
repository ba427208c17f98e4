// Algorithms on part of a team, from which the host-aware ones are composed.
#pragma once

#include "algorithms/peers.hpp"
#include "base/function_ref.hpp"

namespace sidelane::core {

inline constexpr int bcast_radix = 4;

void bcast_down(Builder& build, const Problem& problem, const Tree& tree, Range data);
// `output` matters at the root only.
void reduce_up(Builder& build, const Problem& problem, const Tree& tree, Range input, Range output);

void allreduce_by_doubling(Builder& build, const Group& group, Range input, Range output);
void allreduce_by_halving(Builder& build, const Problem& problem, const Group& group, Range input,
                          Range output);
// `finish` is given each segment whose sum over the group has ended on this rank, before that goes to the
// others.
void allreduce_on_ring(Builder& build, const Problem& problem, const Group& group, Range input, Range output,
                       std::optional<FunctionRef<void(Range)>> finish = {});

}  // namespace sidelane::core
