// Which of a host's cards a rank should use.
#pragma once

#include "bootstrap/host_topology.hpp"
#include "transport/fabric/discovery.hpp"

namespace sidelane::core {

// Of the cards on the network of `found.candidates[first]`, the fastest that are up, and of those the ones
// nearest to the rank's cores. Indices of `found`; never empty.
std::vector<std::size_t> nearest_cards(const Discovery& found, std::size_t first);

// Given the cores that each card is attached to, the indices of those that share the smallest part of the
// machine with `cores`.
std::vector<std::size_t> nearest_of(const HostTopology& machine, const cpu_set_t& cores,
                                    std::span<const cpu_set_t> cards);

}  // namespace sidelane::core
