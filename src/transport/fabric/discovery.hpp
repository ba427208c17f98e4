// Asks libfabric what this host has.
#pragma once

#include <vector>

#include "config/settings.hpp"
#include "transport/fabric/choice.hpp"
#include "transport/fabric/library.hpp"

namespace sidelane::core {

struct Discovery {
  std::vector<Candidate> candidates;
  std::vector<FabricPtr<fi_info>> infos;  // one for each
};

// What can carry Sidelane's protocol and fits the settings. Throws if nothing does, and lists what there is.
Discovery discover(const Settings& settings);

// The interfaces that are up, with `kernel_ip` for a provider.
std::vector<Candidate> ip_interfaces();

// Where the settings list two devices, a host's ranks take them in turn.
Settings with_one_interface(const Settings& settings, std::size_t turn);

}  // namespace sidelane::core
