// Finds the earlier steps that a read or write must wait for.
#pragma once

#include <map>
#include <memory_resource>
#include <vector>

#include "schedule/schedule.hpp"

namespace sidelane::core {

// Tracks one space. Each call appends the conflicting steps to `conflicts`, perhaps more than once.
class Hazards {
 public:
  Hazards() { intervals_[0] = {}; }

  void read(Range range, StepId step, std::vector<StepId>& conflicts);
  void write(Range range, StepId step, std::vector<StepId>& conflicts);

 private:
  static constexpr std::uint32_t none = ~std::uint32_t{0};

  // Reaches from its key to the next one.
  struct Interval {
    StepId writer = none;
    std::uint32_t readers = none;  // since that write: a list in readers_, whose tail split intervals share
  };
  struct Reader {
    StepId step;
    std::uint32_t next;
  };
  using Intervals = std::pmr::map<std::uint64_t, Interval>;

  Intervals::iterator split_at(std::uint64_t offset);

  std::pmr::monotonic_buffer_resource nodes_;
  Intervals intervals_{&nodes_};
  std::vector<Reader> readers_;
};

}  // namespace sidelane::core
