#include "bootstrap/host_map.hpp"

#include <sys/stat.h>
#include <sys/utsname.h>

#include <fstream>
#include <unordered_map>

#include "base/hash.hpp"

namespace sidelane::core {

std::string host_name() {
  utsname names{};
  uname(&names);
  return &names.nodename[0];
}

std::uint64_t network_stack_id() {
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  struct stat network_namespace {};
  stat("/proc/self/ns/net", &network_namespace);
  return hash_pair(hash_text(boot.empty() ? host_name() : boot), network_namespace.st_ino);
}

HostMap::HostMap(const Bootstrap& bootstrap) {
  struct PeerInfo {
    std::uint64_t stack;
    std::uint64_t host;
  };
  const std::uint64_t stack = network_stack_id();
  std::unordered_map<std::uint64_t, int> first;
  for (const PeerInfo& info : bootstrap.gather(PeerInfo{stack, hash_pair(stack, hash_text(host_name()))})) {
    const auto rank = static_cast<int>(host_of.size());
    stack_of.push_back(first.try_emplace(info.stack, rank).first->second);
    host_of.push_back(first.try_emplace(info.host, rank).first->second);
  }
  for (int rank = 0; rank < bootstrap.size(); ++rank) {
    if (rank == bootstrap.rank()) member = members.size();
    if (host_of[rank] == host_of[bootstrap.rank()]) members.push_back(rank);
  }
}

}  // namespace sidelane::core
