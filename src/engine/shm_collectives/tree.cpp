#include "engine/shm_collectives/tree.hpp"

#include <hwloc.h>
#include <hwloc/glibc-sched.h>

#include <map>
#include <memory>
#include <numeric>

#include "base/error.hpp"

namespace sidelane::core {
namespace {

// Replaces the ranks of each domain by one for every most_in_a_group. False if that changes nothing.
bool add_level(HostTree& tree, int me, const auto& domain_of) {
  std::map<int, std::vector<int>> domains;
  std::vector<int> leaders;
  for (const int rank : tree.top) (domain_of(rank) < 0 ? leaders : domains[domain_of(rank)]).push_back(rank);
  for (const auto& [domain, ranks] : domains) {
    const std::size_t groups = (ranks.size() + most_in_a_group - 1) / most_in_a_group;
    for (std::size_t group = 0; group < groups; ++group) {
      const std::size_t first = group * ranks.size() / groups;
      leaders.push_back(ranks[first]);
      for (std::size_t i = first + 1; i < (group + 1) * ranks.size() / groups; ++i) {
        if (ranks[i] == me) tree.parent = ranks[first];
        if (ranks[first] == me) tree.children.push_back(ranks[i]);
      }
    }
  }
  std::sort(leaders.begin(), leaders.end());
  return std::exchange(tree.top, leaders).size() > leaders.size();
}

int index_covering(hwloc_topology_t machine, hwloc_const_cpuset_t cores, hwloc_obj_type_t type) {
  for (hwloc_obj_t part = hwloc_get_next_obj_by_type(machine, type, nullptr); part != nullptr;
       part = part->next_cousin) {
    if (hwloc_bitmap_isincluded(cores, part->cpuset) != 0) return static_cast<int>(part->logical_index);
  }
  return -1;
}

}  // namespace

std::vector<Locality> locate(std::span<const cpu_set_t> ranks) {
  hwloc_topology_t machine = nullptr;
  if (hwloc_topology_init(&machine) != 0) throw std::bad_alloc();
  const std::unique_ptr<hwloc_topology, void (*)(hwloc_topology_t)> owner(machine, hwloc_topology_destroy);
  hwloc_topology_set_flags(machine, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);  // each rank may have a cgroup
  const std::unique_ptr<hwloc_bitmap_s, void (*)(hwloc_bitmap_t)> cores(hwloc_bitmap_alloc(),
                                                                        hwloc_bitmap_free);
  if (!cores || hwloc_topology_load(machine) != 0) fail_system_call("cannot read this host's topology");

  const bool has_l3 = hwloc_get_nbobjs_by_type(machine, HWLOC_OBJ_L3CACHE) > 0;
  std::vector<Locality> localities;
  for (const cpu_set_t& bound : ranks) {
    hwloc_cpuset_from_glibc_sched_affinity(machine, cores.get(), &bound, sizeof bound);
    localities.push_back(
        {index_covering(machine, cores.get(), has_l3 ? HWLOC_OBJ_L3CACHE : HWLOC_OBJ_L2CACHE),
         index_covering(machine, cores.get(), HWLOC_OBJ_NUMANODE),
         index_covering(machine, cores.get(), HWLOC_OBJ_PACKAGE)});
  }
  return localities;
}

HostTree::HostTree(std::span<const Locality> ranks, int me, bool is_oversubscribed) : top(ranks.size()) {
  std::iota(top.begin(), top.end(), 0);
  const std::size_t most_on_top = (is_oversubscribed ? 4 : 1) * most_in_a_group;
  for (std::size_t level = 0; top.size() > most_on_top;) {
    const auto domain_of = [&](int rank) {
      if (level == Locality().size()) return 0;  // the whole host
      // One cache may span NUMA nodes, as with sub-NUMA clustering.
      const Locality& place = ranks[rank];
      return level == 0 && place[0] >= 0 ? place[0] << 12 | (place[1] + 1) : place[level];
    };
    if (!add_level(*this, me, domain_of)) ++level;
  }
}

}  // namespace sidelane::core
