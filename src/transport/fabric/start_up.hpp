// Opens the best provider that all ranks have and that passes its trial.
#pragma once

#include "bootstrap/bootstrap.hpp"
#include "config/settings.hpp"
#include "transport/fabric/fabric_transport.hpp"

namespace sidelane::core {

// Collective over the whole job. Gives a transport for each worker, and has as many as all ranks ask for. The
// ranks of one of `stacks` share their network interfaces. If no provider works, all ranks throw why the best
// did not.
std::vector<std::unique_ptr<FabricTransport>> start_fabric(const Bootstrap& bootstrap,
                                                           const Settings& settings, const Hosts& stacks,
                                                           std::uint64_t job, int workers);

// A rank's neighbour in one ring through all ranks, which changes hosts at each step for as long as it can.
// `step` is 1 or -1.
int neighbor_across_hosts(const Hosts& hosts, int rank, int step);

}  // namespace sidelane::core
