// Asks libfabric what this host has.
#pragma once

#include <set>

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

// The devices that SIDELANE_INTERFACE may name on this host.
std::set<std::string> device_names();
// Throws for a name that is not among them, and lists those that are.
void require_devices(std::string_view what, std::span<const std::string> names);

}  // namespace sidelane::core
