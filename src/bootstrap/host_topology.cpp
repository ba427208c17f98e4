#include "bootstrap/host_topology.hpp"

#include <dlfcn.h>
#include <hwloc.h>

#include <algorithm>
#include <memory>

namespace sidelane::core {
namespace {

HostTopology::Part::Kind kind_of(hwloc_obj_type_t type) {
  using Kind = HostTopology::Part::Kind;
  switch (type) {
    case HWLOC_OBJ_L2CACHE: return Kind::l2_cache;
    case HWLOC_OBJ_L3CACHE: return Kind::l3_cache;
    case HWLOC_OBJ_NUMANODE: return Kind::numa_node;
    case HWLOC_OBJ_PACKAGE: return Kind::socket;
    default: return Kind::other;
  }
}

}  // namespace

#define HWLOC(name) reinterpret_cast<decltype(&hwloc_##name)>(dlsym(library, "hwloc_" #name))

// Linking hwloc would put the system's in place of the one that the MPI library ships.
HostTopology HostTopology::read() {
  static_assert(HWLOC_API_VERSION >> 16 == 2, "the file's name is that of hwloc 2");
  void* library = dlopen("libhwloc.so.15", RTLD_LAZY | RTLD_LOCAL | RTLD_NODELETE);
  if (library == nullptr)
    library = dlopen("libsidelane-hwloc.so", RTLD_LAZY | RTLD_LOCAL | RTLD_NODELETE);  // a wheel's
  HostTopology machine;
  hwloc_topology_t topology = nullptr;
  if (library == nullptr || HWLOC(topology_init)(&topology) != 0) return machine;
  const std::unique_ptr<hwloc_topology, void (*)(hwloc_topology_t)> owner(topology, HWLOC(topology_destroy));
  HWLOC(topology_set_flags)(topology, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);  // each rank may have a cgroup
  if (HWLOC(topology_load)(topology) != 0) return machine;

  const auto next_core = HWLOC(bitmap_next);
  const auto add_level = [&](int depth) {
    for (hwloc_obj_t object = HWLOC(get_obj_by_depth)(topology, depth, 0); object != nullptr;
         object = object->next_cousin) {
      Part part{kind_of(object->type), static_cast<int>(object->logical_index), {}};
      for (int core = -1; (core = next_core(object->cpuset, core)) >= 0;) CPU_SET(core, &part.cores);
      machine.parts_.push_back(part);
    }
  };
  for (int depth = 0; depth < HWLOC(topology_get_depth)(topology); ++depth) add_level(depth);
  add_level(HWLOC_TYPE_DEPTH_NUMANODE);
  std::stable_sort(machine.parts_.begin(), machine.parts_.end(),
                   [](const Part& a, const Part& b) { return CPU_COUNT(&a.cores) < CPU_COUNT(&b.cores); });
  return machine;
}

const HostTopology& HostTopology::get() {
  static const HostTopology* const machine = new HostTopology(read());
  return *machine;
}

std::vector<HostTopology::Part> HostTopology::around(const cpu_set_t& cores) const {
  std::vector<Part> found;
  for (const Part& part : parts_) {
    cpu_set_t common;
    CPU_AND(&common, &part.cores, &cores);
    if (CPU_EQUAL(&common, &cores)) found.push_back(part);
  }
  return found;
}

}  // namespace sidelane::core
