#include "bootstrap/cores.hpp"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <set>

#include "base/host_resources.hpp"
#include "base/loaded_objects.hpp"
#include "base/text.hpp"
#include "bootstrap/host_topology.hpp"

namespace sidelane::core {
namespace {

// The spare cores in the smallest part of the machine that has any beside `own`.
cpu_set_t nearest(const cpu_set_t& own, const cpu_set_t& spare) {
  if (CPU_COUNT(&spare) <= 1) return spare;
  for (HostTopology::Part part : HostTopology::get().around(own)) {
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

// Without control groups a scheduler's daemon has all cores of the host, and nothing says which are the
// job's.
cpu_set_t cores_of_job() {
  const cpu_set_t cores = affinity_of(find_launcher());
  for (const char* variable : {"SLURM_CPUS_ON_NODE", "PBS_NUM_PPN", "NCPUS", "LSB_DJOB_NUMPROC", "NSLOTS"}) {
    if (const char* granted = std::getenv(variable))
      return std::atoi(granted) < CPU_COUNT(&cores) ? cpu_set_t() : cores;
  }
  return cores;
}

}  // namespace

cpu_set_t affinity_of(pid_t process) {
  cpu_set_t cores;
  if (sched_getaffinity(process, sizeof cores, &cores) != 0) CPU_ZERO(&cores);
  return cores;
}

// When it is loaded, GNU's run time binds the first thread to the first of its places. LLVM's waits until it
// is used.
cpu_set_t cores_of_rank() {
  cpu_set_t cores = affinity_of(0);
  for (const LoadedObject& object : loaded_objects()) {
    if (!object.file_name().starts_with("libgomp")) continue;
    const auto places = reinterpret_cast<int (*)()>(object.definition("omp_get_num_places"));
    const auto list = reinterpret_cast<void (*)(int, int*)>(object.definition("omp_get_place_proc_ids"));
    const auto count = reinterpret_cast<int (*)(int)>(object.definition("omp_get_place_num_procs"));
    for (int place = 0; places != nullptr && place < places(); ++place) {
      std::vector<int> listed(count(place));
      list(place, listed.data());
      for (const int core : listed) CPU_SET(core, &cores);
    }
  }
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
  spare = spare_cores(cores_of_job(), {&taken, 1});
  const double quota = processor_quota();
  is_oversubscribed = std::min<double>(CPU_COUNT(&taken), quota) < static_cast<double>(where.members.size());
  for (int core = CPU_SETSIZE - 1; core >= 0 && CPU_COUNT(&taken) + CPU_COUNT(&spare) > quota; --core)
    CPU_CLR(core, &spare);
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
