// Finds the engine a core. Launchers bind a rank to its own cores, and a new thread would inherit only those.
#pragma once

#include <sched.h>

#include <span>

#include "bootstrap/host_map.hpp"

namespace sidelane::core {

// 0 is the calling thread.
cpu_set_t affinity_of(pid_t process);
// The calling thread's cores, and those on which OpenMP will put the others.
cpu_set_t cores_of_rank();
// As "0-3,8".
std::string format_cores(const cpu_set_t& cores);
cpu_set_t parse_cores(const std::string& text);

// Of the job's cores, those that none of the host's ranks is bound to.
cpu_set_t spare_cores(cpu_set_t job, std::span<const cpu_set_t> ranks);

struct HostCores {
  explicit HostCores(const HostMap& where);

  // The rank's own cores, and the spare ones nearest to them.
  [[nodiscard]] cpu_set_t for_thread() const;

  cpu_set_t own;
  cpu_set_t taken{};  // by any of the host's ranks
  cpu_set_t spare{};  // the job's other cores, as far as a quota leaves time for them
  // The host's ranks outnumber their cores, or their quota. Ranks in different control groups may disagree.
  bool is_oversubscribed = false;
};

// Keeps the calling thread from preempting the thread that wakes it, which would stall a posting call.
void never_preempt();
// Lets the calling thread run as soon as it wakes, although another computes on its core.
void preempt_on_waking();

}  // namespace sidelane::core
