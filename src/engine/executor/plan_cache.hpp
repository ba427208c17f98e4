#pragma once

#include <map>
#include <memory>
#include <tuple>
#include <vector>

#include "routing/route_table.hpp"

namespace sidelane::core {

// One team's recent schedules, so that a repeated call plans nothing.
class PlanCache {
 public:
  const std::shared_ptr<const Schedule>& get(const Shape& shape, const Topology& team,
                                             const RouteTable& routes);

 private:
  struct Entry {
    Shape shape;
    std::shared_ptr<const Schedule> schedule;
    std::uint64_t last_use;
  };

  const std::shared_ptr<const Schedule>& for_message(const Shape& shape);

  std::vector<Entry> entries_;
  // Apart, so that a halo exchange does not push the collectives out.
  std::map<std::tuple<Collective, int, std::uint64_t>, std::shared_ptr<const Schedule>> messages_;
  std::uint64_t uses_ = 0;
};

}  // namespace sidelane::core
