#include "transport/fabric/cards.hpp"

#include <algorithm>
#include <fstream>
#include <set>

#include "bootstrap/cores.hpp"

namespace sidelane::core {
namespace {

// Providers list one device as several domains, such as "mlx5_0" and "mlx5_0-xrc".
std::string device_of(const Candidate& candidate) {
  return candidate.interface.substr(0, candidate.interface.find('-'));
}

// Zero if the link is down.
std::size_t link_speed(const fi_info& info) {
  const fi_link_attr* link = info.nic != nullptr ? info.nic->link_attr : nullptr;
  if (link == nullptr) return 1;
  return link->state == FI_LINK_DOWN ? 0 : std::max<std::size_t>(link->speed, 1);
}

// Empty if the kernel does not say. Having hwloc list all PCI devices would take far longer.
cpu_set_t attached_cores(const Candidate& candidate, const fi_info& info) {
  std::string device = fmt::format("/sys/class/infiniband/{}/device", device_of(candidate));
  const fi_bus_attr* bus = info.nic != nullptr ? info.nic->bus_attr : nullptr;
  if (bus != nullptr && bus->bus_type == FI_BUS_PCI) {
    const fi_pci_attr& pci = bus->attr.pci;
    device = fmt::format("/sys/bus/pci/devices/{:04x}:{:02x}:{:02x}.{:x}", pci.domain_id, pci.bus_id,
                         pci.device_id, pci.function_id);
  }
  std::string list;
  std::ifstream(device + "/local_cpulist") >> list;
  return parse_cores(list);
}

std::vector<std::size_t> fastest_cards(const Discovery& found, std::size_t first) {
  const Candidate& wanted = found.candidates[first];
  std::vector<std::size_t> cards;
  std::set<std::string> devices;
  std::size_t fastest = 0;
  for (std::size_t i = first; i < found.infos.size(); ++i) {
    const Candidate& candidate = found.candidates[i];
    if (candidate.provider != wanted.provider || candidate.network != wanted.network ||
        found.infos[i]->addr_format != found.infos[first]->addr_format ||
        !devices.insert(device_of(candidate)).second)
      continue;
    cards.push_back(i);
    fastest = std::max(fastest, link_speed(*found.infos[i]));
  }
  std::erase_if(cards, [&](std::size_t i) { return link_speed(*found.infos[i]) < fastest; });
  return cards;
}

}  // namespace

std::vector<std::size_t> nearest_of(const HostTopology& machine, const cpu_set_t& cores,
                                    std::span<const cpu_set_t> cards) {
  const std::vector<HostTopology::Part> own = machine.around(cores);
  std::vector<std::size_t> nearest;
  std::ptrdiff_t deepest = 0;
  for (std::size_t i = 0; i < cards.size(); ++i) {
    // The kernel may list cores that are offline, and so in no part.
    cpu_set_t both = cards[i];
    if (!own.empty()) CPU_AND(&both, &both, &own.back().cores);
    if (CPU_COUNT(&both) == 0 && !own.empty()) both = own.back().cores;
    CPU_OR(&both, &both, &cores);
    const std::ptrdiff_t depth = std::ssize(machine.around(both));
    if (depth > deepest) nearest.clear();
    deepest = std::max(deepest, depth);
    if (depth == deepest) nearest.push_back(i);
  }
  return nearest;
}

std::vector<std::size_t> nearest_cards(const Discovery& found, std::size_t first) {
  // Over TCP the kernel's routes choose the card.
  if (!found.candidates[first].is_rdma()) return {first};
  std::vector<std::size_t> cards = fastest_cards(found, first);
  if (cards.size() == 1) return cards;

  std::vector<cpu_set_t> attached;
  attached.reserve(cards.size());
  for (const std::size_t i : cards) attached.push_back(attached_cores(found.candidates[i], *found.infos[i]));
  std::vector<std::size_t> nearest = nearest_of(HostTopology::get(), cores_of_rank(), attached);
  for (std::size_t& card : nearest) card = cards[card];
  return nearest;
}

}  // namespace sidelane::core
