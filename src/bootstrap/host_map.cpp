#include "bootstrap/host_map.hpp"

#include <sys/stat.h>
#include <sys/utsname.h>

#include <fstream>

#include "base/hash.hpp"
#include "bootstrap/cores.hpp"

namespace sidelane::core {

std::string host_name() {
  utsname names{};
  uname(&names);
  return &names.nodename[0];
}

std::uint64_t machine_id() {
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  return hash_text(boot.empty() ? host_name() : boot);
}

std::uint64_t network_stack_id() {
  struct stat network_namespace {};
  stat("/proc/self/ns/net", &network_namespace);
  return hash_pair(machine_id(), network_namespace.st_ino);
}

CoreRuns CoreRuns::of(const cpu_set_t& cores) {
  const auto next = [&](int core, bool is_set) {
    while (core < CPU_SETSIZE && (CPU_ISSET(core, &cores) != 0) != is_set) ++core;
    return core;
  };
  const int first = next(0, true);
  const int end = next(first, false);
  if (first == end) return {.count = 1};
  const CoreRuns runs{static_cast<std::uint16_t>(first), static_cast<std::uint16_t>(end - first),
                      static_cast<std::uint16_t>(next(end, true) - first),
                      static_cast<std::uint16_t>(CPU_COUNT(&cores) / (end - first))};
  const cpu_set_t described = runs.cores();
  return CPU_EQUAL(&described, &cores) ? runs : CoreRuns();
}

cpu_set_t CoreRuns::cores() const {
  cpu_set_t set{};
  for (std::size_t run = 0; run < count; ++run) {
    for (std::size_t core = 0; core < length; ++core) CPU_SET(first + run * distance + core, &set);
  }
  return set;
}

HostMap::HostMap(const Bootstrap& bootstrap) {
  const cpu_set_t own_cores = cores_of_rank();
  std::vector<PeerInfo> infos = bootstrap.gather_or_fail_all([&] {
    doorbell = std::make_shared<Doorbell>();
    const std::uint64_t stack = network_stack_id();
    return PeerInfo{stack, hash_pair(stack, hash_text(host_name())), doorbell->name(),
                    CoreRuns::of(own_cores)};
  });
  hosts = {bootstrap.size(), [&](int rank) { return infos[rank].host; }};
  stacks = {bootstrap.size(), [&](int rank) { return infos[rank].stack; }};
  for (const int rank : hosts.members(hosts.of(bootstrap.rank()))) {
    if (rank == bootstrap.rank()) member = members.size();
    members.push_back(rank);
    doorbells.push_back(infos[rank].doorbell);
    cores.push_back(infos[rank].cores.cores());
  }
  if (std::all_of(infos.begin(), infos.end(), [](const PeerInfo& info) { return info.cores.is_regular(); }))
    return;
  infos = std::vector<PeerInfo>();
  const std::vector<cpu_set_t> all = bootstrap.gather(own_cores);
  for (std::size_t other = 0; other < members.size(); ++other) cores[other] = all[members[other]];
}

}  // namespace sidelane::core
