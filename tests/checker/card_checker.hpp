// Runs all ranks' compiled programs on symbols, as a card would.
#pragma once

#include <string>

#include "engine/nic/card_program.hpp"
#include "schedule/analysis/scenario.hpp"

namespace sidelane::core {

// Which of a counter's due work starts first: as fi_trigger(3) says and cxi does, or as sockets does.
enum class WorkOrder { by_threshold, by_submission };

// It runs three rounds, in an order of events that the seed draws, and describes the first fault:
//  - a write that reaches a rank outside its round, or whose source changes on the way;
//  - a counter that is reset while it counts, or additions that lead back to their own trigger;
//  - a round that does not end, or ends with work left;
//  - a wrong result, or a barrier that a rank leaves before all have entered.
std::optional<std::string> find_card_fault(const Scenario& scenario, std::span<const CardProgram> programs,
                                           WorkOrder order, std::uint64_t seed);

}  // namespace sidelane::core
