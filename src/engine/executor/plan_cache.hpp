#pragma once

#include <memory>
#include <vector>

#include "algorithms/selection.hpp"

namespace sidelane::core {

// One team's recent schedules, so that a repeated call plans nothing.
class PlanCache {
 public:
  const std::shared_ptr<const Schedule>& get(const Shape& shape, const Topology& team,
                                             const Selection& selection);

 private:
  struct Entry {
    Shape shape;
    std::shared_ptr<const Schedule> schedule;
    std::uint64_t last_use;
  };

  std::vector<Entry> entries_;
  std::uint64_t uses_ = 0;
};

}  // namespace sidelane::core
