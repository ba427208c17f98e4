#include "bootstrap/cores.hpp"

#include <hwloc.h>
#include <hwloc/glibc-sched.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <memory>
#include <set>
#include <vector>

namespace sidelane::core {
namespace {

using Bitmap = std::unique_ptr<hwloc_bitmap_s, void (*)(hwloc_bitmap_t)>;

Bitmap new_bitmap() {
  Bitmap bitmap(hwloc_bitmap_alloc(), hwloc_bitmap_free);
  if (!bitmap) throw std::bad_alloc();
  return bitmap;
}

// The spare cores in the smallest part of the machine (core, cache, package) that has any beside `own`.
cpu_set_t nearest(const cpu_set_t& own, cpu_set_t spare) {
  hwloc_topology_t machine = nullptr;
  if (hwloc_topology_init(&machine) != 0) return spare;
  const std::unique_ptr<hwloc_topology, void (*)(hwloc_topology_t)> owner(machine, hwloc_topology_destroy);
  const Bitmap set = new_bitmap();
  if (hwloc_topology_load(machine) != 0) return spare;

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

// What launchers set for each rank, as far as the process was started with it.
std::set<std::string> rank_variables(pid_t process) {
  constexpr std::array names{"OMPI_COMM_WORLD_RANK=", "PMIX_RANK=",    "PMI_RANK=",
                             "MPI_LOCALRANKID=",      "SLURM_PROCID=", "PALS_RANKID="};
  std::set<std::string> found;
  std::ifstream environment("/proc/" + std::to_string(process) + "/environ");
  for (std::string entry; std::getline(environment, entry, '\0');) {
    if (std::any_of(names.begin(), names.end(), [&](const char* name) { return entry.starts_with(name); }))
      found.insert(entry);
  }
  return found;
}

pid_t parent_of(pid_t process) {
  std::ifstream status("/proc/" + std::to_string(process) + "/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with("PPid:")) return std::stoi(line.substr(line.find(':') + 1));
  }
  return 0;
}

// The launcher's daemon has all the cores that the job was given. A wrapper script between it and us has only
// the rank's, and the rank's variables.
pid_t find_launcher() {
  const std::set<std::string> own = rank_variables(getpid());
  pid_t ancestor = getppid();
  while (!own.empty() && rank_variables(ancestor) == own && parent_of(ancestor) > 0)
    ancestor = parent_of(ancestor);
  return ancestor;
}

}  // namespace

cpu_set_t affinity_of(pid_t process) {
  cpu_set_t cores;
  if (sched_getaffinity(process, sizeof cores, &cores) != 0) CPU_ZERO(&cores);
  return cores;
}

std::string format_cores(const cpu_set_t& cores) {
  const Bitmap bitmap = new_bitmap();
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &cores)) hwloc_bitmap_set(bitmap.get(), core);
  }
  std::string text(hwloc_bitmap_list_snprintf(nullptr, 0, bitmap.get()), '\0');
  hwloc_bitmap_list_snprintf(text.data(), text.size() + 1, bitmap.get());
  return text;
}

cpu_set_t parse_cores(const std::string& text) {
  const Bitmap bitmap = new_bitmap();
  hwloc_bitmap_list_sscanf(bitmap.get(), text.c_str());
  cpu_set_t cores{};
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (hwloc_bitmap_isset(bitmap.get(), core) != 0) CPU_SET(core, &cores);
  }
  return cores;
}

cpu_set_t spare_cores(cpu_set_t job, std::span<const cpu_set_t> ranks) {
  for (const cpu_set_t& taken : ranks) {
    CPU_OR(&job, &job, &taken);
    CPU_XOR(&job, &job, &taken);
  }
  return job;
}

HostCores::HostCores(const HostMap& where) : own(where.cores[where.member]) {
  for (const cpu_set_t& cores : where.cores) CPU_OR(&taken, &taken, &cores);
  spare = spare_cores(affinity_of(find_launcher()), {&taken, 1});
}

cpu_set_t HostCores::for_thread() const {
  cpu_set_t cores = CPU_COUNT(&spare) > 0 ? nearest(own, spare) : own;
  CPU_OR(&cores, &cores, &own);
  return cores;
}

void never_preempt() {
  const sched_param no_priority{};
  pthread_setschedparam(pthread_self(), SCHED_BATCH, &no_priority);
}

// Since Linux 6.12 a thread that wakes preempts one that has a longer time slice. Older kernels ignore the
// length, and favour a thread that has slept.
void preempt_on_waking() {
  struct {  // the kernel's sched_attr, for which the C library has no wrapper
    std::uint32_t size, policy;
    std::uint64_t flags;
    std::int32_t nice;
    std::uint32_t priority;
    std::uint64_t slice_ns, deadline, period;
  } attributes{};
  if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0) return;
  attributes.slice_ns = 500'000;
  syscall(SYS_sched_setattr, 0, &attributes, 0);
}

}  // namespace sidelane::core
