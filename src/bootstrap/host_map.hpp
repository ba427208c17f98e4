// Telling hosts apart. Network namespaces share a boot id, and containers may share a name, so it takes both.
#pragma once

#include <sched.h>

#include <string>
#include <vector>

#include "bootstrap/bootstrap.hpp"
#include "bootstrap/doorbell.hpp"
#include "bootstrap/hosts.hpp"

namespace sidelane::core {

std::string host_name();
// Equal for processes that share a kernel.
std::uint64_t machine_id();
// Equal for processes that share their network interfaces.
std::uint64_t network_stack_id();

// A rank's cores in a few bytes: equal runs at equal distances, as launchers bind to cores with several
// hardware threads.
struct CoreRuns {
  // Irregular if the cores have no such form.
  static CoreRuns of(const cpu_set_t& cores);
  [[nodiscard]] bool is_regular() const { return count > 0; }
  [[nodiscard]] cpu_set_t cores() const;

  std::uint16_t first = 0;
  std::uint16_t length = 0;
  std::uint16_t distance = 0;
  std::uint16_t count = 0;
};

// Of the ranks on other hosts it keeps only where they are.
struct HostMap {
  // What each rank tells all others.
  struct PeerInfo {
    std::uint64_t stack = 0;
    std::uint64_t host = 0;
    Doorbell::Name doorbell{};
    CoreRuns cores;
  };

  // Collective: one exchange, and another if any rank's cores are irregular.
  explicit HostMap(const Bootstrap& bootstrap);

  Hosts hosts;
  Hosts stacks;              // ranks that share their network interfaces
  std::vector<int> members;  // of this host, ascending
  std::size_t member = 0;    // this rank's place among them
  std::shared_ptr<Doorbell> doorbell;
  // By member.
  std::vector<Doorbell::Name> doorbells;
  std::vector<cpu_set_t> cores;
};

}  // namespace sidelane::core
