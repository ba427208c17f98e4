#include "bootstrap/cores.hpp"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <fstream>
#include <set>

#include "base/text.hpp"
#include "bootstrap/machine.hpp"

namespace sidelane::core {
namespace {

// The spare cores in the smallest part of the machine that has any beside `own`.
cpu_set_t nearest(const cpu_set_t& own, const cpu_set_t& spare) {
  if (CPU_COUNT(&spare) <= 1) return spare;
  for (Machine::Part part : Machine::get().around(own)) {
    CPU_AND(&part.cores, &part.cores, &spare);
    if (CPU_COUNT(&part.cores) > 0) return part.cores;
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
  std::string text;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (!CPU_ISSET(core, &cores)) continue;
    text += (text.empty() ? "" : ",") + std::to_string(core);
    const int first = core;
    while (CPU_ISSET(core + 1, &cores)) ++core;
    if (core > first) text += "-" + std::to_string(core);
  }
  return text;
}

cpu_set_t parse_cores(const std::string& text) {
  cpu_set_t cores{};
  for (const std::string_view run : split(text, ",")) {
    int first = 0;
    int last = -1;
    if (std::sscanf(std::string(run).c_str(), "%4d-%4d", &first, &last) == 1) last = first;
    for (int core = first; core <= last; ++core) CPU_SET(core, &cores);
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
  cpu_set_t cores = nearest(own, spare);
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
