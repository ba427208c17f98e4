#include "engine/cores.hpp"

#include <hwloc.h>
#include <hwloc/glibc-sched.h>
#include <unistd.h>

#include <memory>
#include <vector>

namespace sidelane::core {
namespace {

cpu_set_t affinity_of(pid_t process) {
  cpu_set_t cores;
  if (sched_getaffinity(process, sizeof cores, &cores) != 0) CPU_ZERO(&cores);
  return cores;
}

// The spare cores in the smallest part of the machine (core, cache, package) that has any beside `own`.
cpu_set_t nearest(const cpu_set_t& own, cpu_set_t spare) {
  hwloc_topology_t machine = nullptr;
  if (hwloc_topology_init(&machine) != 0) return spare;
  const std::unique_ptr<hwloc_topology, void (*)(hwloc_topology_t)> owner(machine, hwloc_topology_destroy);
  const std::unique_ptr<hwloc_bitmap_s, void (*)(hwloc_bitmap_t)> set(hwloc_bitmap_alloc(),
                                                                      hwloc_bitmap_free);
  if (!set || hwloc_topology_load(machine) != 0) return spare;

  hwloc_cpuset_from_glibc_sched_affinity(machine, set.get(), &own, sizeof own);
  for (hwloc_obj_t part = hwloc_get_obj_covering_cpuset(machine, set.get()); part != nullptr;
       part = part->parent) {
    cpu_set_t near;
    hwloc_cpuset_to_glibc_sched_affinity(machine, part->cpuset, &near, sizeof near);
    CPU_AND(&near, &near, &spare);
    if (CPU_COUNT(&near) > 0) return near;
  }
  return spare;
}

}  // namespace

cpu_set_t spare_cores(cpu_set_t job, std::span<const cpu_set_t> ranks) {
  for (const cpu_set_t& taken : ranks) {
    CPU_OR(&job, &job, &taken);
    CPU_XOR(&job, &job, &taken);
  }
  return job;
}

cpu_set_t engine_cores(const Bootstrap& bootstrap, std::span<const int> host_of) {
  cpu_set_t own = affinity_of(0);
  const std::vector<cpu_set_t> all = bootstrap.gather(own);
  std::vector<cpu_set_t> local;
  for (std::size_t rank = 0; rank < all.size(); ++rank) {
    if (host_of[rank] == host_of[bootstrap.rank()]) local.push_back(all[rank]);
  }
  // The launcher's daemon is our parent, and has all that the job was given.
  const cpu_set_t spare = spare_cores(affinity_of(getppid()), local);
  if (CPU_COUNT(&spare) > 0) {
    const cpu_set_t near = nearest(own, spare);
    CPU_OR(&own, &own, &near);
  }
  return own;
}

}  // namespace sidelane::core
