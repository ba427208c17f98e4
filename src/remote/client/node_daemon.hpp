// Starting a host's daemon, and reaching it.
#pragma once

#include "bootstrap/cores.hpp"
#include "config/settings.hpp"
#include "remote/protocol/channel.hpp"

namespace sidelane::core {

// Collective. The first rank of each host starts the daemon, which ends when its last connection does.
Channel reach_node_daemon(const Bootstrap& bootstrap, const HostMap& where, const HostCores& cores,
                          CoreChoice choice);

// Beside the installation that this code is part of, or else just its name, for PATH to find.
std::string daemon_program();

}  // namespace sidelane::core
