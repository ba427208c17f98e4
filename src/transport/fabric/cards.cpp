#include "transport/fabric/cards.hpp"

#include <hwloc/linux.h>

#include <algorithm>
#include <set>

#include "base/error.hpp"

namespace sidelane::core {
namespace {

using CoreSet = std::unique_ptr<hwloc_bitmap_s, decltype(&hwloc_bitmap_free)>;

CoreSet empty_core_set() {
  CoreSet set(hwloc_bitmap_alloc(), hwloc_bitmap_free);
  if (!set) throw std::bad_alloc();
  return set;
}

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
CoreSet attached_cores(const Candidate& candidate, const fi_info& info) {
  std::string device = fmt::format("/sys/class/infiniband/{}/device", device_of(candidate));
  const fi_bus_attr* bus = info.nic != nullptr ? info.nic->bus_attr : nullptr;
  if (bus != nullptr && bus->bus_type == FI_BUS_PCI) {
    const fi_pci_attr& pci = bus->attr.pci;
    device = fmt::format("/sys/bus/pci/devices/{:04x}:{:02x}:{:02x}.{:x}", pci.domain_id, pci.bus_id,
                         pci.device_id, pci.function_id);
  }
  CoreSet cores = empty_core_set();
  hwloc_linux_read_path_as_cpumask((device + "/local_cpus").c_str(), cores.get());
  return cores;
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

std::vector<std::size_t> nearest_of(hwloc_topology_t machine, hwloc_const_cpuset_t cores,
                                    std::span<const hwloc_const_cpuset_t> cards) {
  const CoreSet both = empty_core_set();
  std::vector<std::size_t> nearest;
  int deepest = 0;
  for (std::size_t i = 0; i < cards.size(); ++i) {
    hwloc_bitmap_or(both.get(), cores, cards[i]);
    hwloc_bitmap_and(both.get(), both.get(), hwloc_topology_get_topology_cpuset(machine));
    const hwloc_obj* common = hwloc_get_obj_covering_cpuset(machine, both.get());
    const int depth = common == nullptr || hwloc_bitmap_iszero(cards[i]) != 0 ? 0 : common->depth;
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

  hwloc_topology_t machine = nullptr;
  if (hwloc_topology_init(&machine) != 0) throw std::bad_alloc();
  const std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)> owner(machine,
                                                                                 hwloc_topology_destroy);
  hwloc_topology_set_flags(machine, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);  // each rank may have a cgroup
  const CoreSet own = empty_core_set();
  if (hwloc_topology_load(machine) != 0 || hwloc_get_cpubind(machine, own.get(), HWLOC_CPUBIND_THREAD) != 0)
    return cards;

  std::vector<CoreSet> owned;
  std::vector<hwloc_const_cpuset_t> attached;
  attached.reserve(cards.size());
  for (const std::size_t i : cards)
    attached.push_back(owned.emplace_back(attached_cores(found.candidates[i], *found.infos[i])).get());
  std::vector<std::size_t> nearest = nearest_of(machine, own.get(), attached);
  for (std::size_t& card : nearest) card = cards[card];
  return nearest;
}

}  // namespace sidelane::core
