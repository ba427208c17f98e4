// Teams for tests that have no context.
#pragma once

#include "api/team.hpp"

namespace sidelane::test {

// With the default routes of the native API.
inline core::Team team_of(core::PeerSpan peers, int rank, const core::Hosts& job,
                          core::Sequence sequence = core::Sequence()) {
  static core::RouteTables defaults;
  return {sequence, core::TeamState::of(peers, rank, job, defaults)};
}

}  // namespace sidelane::test
