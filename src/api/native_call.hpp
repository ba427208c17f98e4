// Turns the public description of a call into the engine's.
#pragma once

#include <sidelane/sidelane.h>

#include "api/team.hpp"

namespace sidelane::core {

// Throws, naming the argument, if the call is not valid. Leaves the id alone.
void describe_native(const sidelane_call& call, const Team& team, Operation& operation);
void describe_native(const sidelane_message& message, const Team& team, Operation& operation);

}  // namespace sidelane::core
