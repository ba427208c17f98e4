#include "engine/executor/plan_cache.hpp"

#include <algorithm>

namespace sidelane::core {

const std::shared_ptr<const Schedule>& PlanCache::get(const Shape& shape, const Topology& team,
                                                      const Selection& selection) {
  constexpr std::size_t most_entries = 32;
  for (Entry& entry : entries_) {
    if (entry.shape != shape) continue;
    entry.last_use = ++uses_;
    return entry.schedule;
  }
  const Algorithm& algorithm = selection.choose(shape, *team.hosts);
  Entry planned{shape, std::make_shared<const Schedule>(algorithm.plan(Problem(shape, team))), ++uses_};
  if (entries_.size() < most_entries) return entries_.emplace_back(std::move(planned)).schedule;
  const auto used_earlier = [](const Entry& a, const Entry& b) { return a.last_use < b.last_use; };
  Entry& oldest = *std::min_element(entries_.begin(), entries_.end(), used_earlier);
  oldest = std::move(planned);
  return oldest.schedule;
}

}  // namespace sidelane::core
