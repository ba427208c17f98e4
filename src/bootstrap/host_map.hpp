// Telling hosts apart. Network namespaces share a boot id, and containers may share a name, so it takes both.
#pragma once

#include <string>
#include <vector>

#include "bootstrap/bootstrap.hpp"

namespace sidelane::core {

std::string host_name();
// Equal for processes that share their network interfaces.
std::uint64_t network_stack_id();

// For each rank, the lowest rank that has the same.
struct HostMap {
  // Collective.
  explicit HostMap(const Bootstrap& bootstrap);

  std::vector<int> stack_of;
  std::vector<int> host_of;
  std::vector<int> members;  // of this host, ascending
  std::size_t member = 0;    // this rank's place among them
};

}  // namespace sidelane::core
