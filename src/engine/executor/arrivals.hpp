// Compares a message that arrives with the call that this rank has made.
#pragma once

#include "engine/executor/dependency_tracker.hpp"
#include "engine/executor/history.hpp"

namespace sidelane::core {

// The receive that it is for, shortened if it has room to spare. If the ranks disagree, the execution fails
// and there is none.
StepState* step_for(const Envelope& envelope, Execution& execution, DependencyTracker& tracker);

// How the ranks disagree, if the call has succeeded here without this message.
Error why_unexpected(const Envelope& envelope, const History::Finished& call);

}  // namespace sidelane::core
