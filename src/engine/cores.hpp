// Finds the engine a core. Launchers bind a rank to its own cores, and a new thread would inherit only those.
#pragma once

#include <sched.h>

#include <span>

#include "base/bootstrap.hpp"

namespace sidelane::core {

// Of the job's cores, those that none of the host's ranks is bound to.
cpu_set_t spare_cores(cpu_set_t job, std::span<const cpu_set_t> ranks);

// Collective. The rank's own cores, and the spare ones nearest to them.
cpu_set_t engine_cores(const Bootstrap& bootstrap, std::span<const int> host_of);

}  // namespace sidelane::core
