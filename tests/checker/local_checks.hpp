// The checker's part that needs only one rank's schedule.
#pragma once

#include "schedule/analysis/scenario.hpp"

namespace sidelane::core {

// Throws if a step leaves its buffer or team, splits an element, writes the send buffer, or races with
// another.
void check_locally(const RankPlan& plan);

}  // namespace sidelane::core
