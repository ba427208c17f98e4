// How the host's cores share caches, memory and sockets.
#pragma once

#include <sched.h>

#include <vector>

namespace sidelane::core {

class HostTopology {
 public:
  struct Part {
    enum class Kind { other, l2_cache, l3_cache, numa_node, socket };
    Kind kind;
    int index;  // among those of its kind
    cpu_set_t cores;
  };

  // Read on first use, which takes milliseconds, and never destroyed.
  static const HostTopology& get();
  // By hwloc. Without that library a machine has no parts, and all cores are equally near.
  static HostTopology read();

  // The parts that hold all of these cores, the smallest first.
  [[nodiscard]] std::vector<Part> around(const cpu_set_t& cores) const;

 private:
  std::vector<Part> parts_;
};

}  // namespace sidelane::core
