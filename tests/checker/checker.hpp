// Proves properties of all ranks' schedules by running them on symbols instead of data.
#pragma once

#include <optional>
#include <string>

#include "schedule/analysis/scenario.hpp"

namespace sidelane::core {

// Describes the first fault, if any of these does not hold:
//  - steps stay within their buffers, on element boundaries, and never write the send buffer;
//  - steps that touch one range, one of them writing, are ordered by the graph;
//  - every send has a receive of the same size, and the reverse;
//  - all steps complete even if no send completes before its receive has started. That is the case of no
//    credits at all, and more credits only let steps complete earlier;
//  - each output element comes from exactly the right inputs, an allreduce combines them in the same order on
//    every rank, and no rank leaves a barrier before all have entered.
std::optional<std::string> find_fault(const Scenario& scenario);

// A fingerprint of how a reduction without faults brackets its first element.
std::uint32_t order_of_result(const Scenario& scenario);

}  // namespace sidelane::core
