#include "engine/executor/plan_cache.hpp"

#include <algorithm>

namespace sidelane::core {

const std::shared_ptr<const Schedule>& PlanCache::get(const Shape& shape, const Topology& team,
                                                      const RouteTable& routes) {
  constexpr std::size_t most_entries = 32;
  if (traits(shape.collective).is_message()) return for_message(shape);
  for (Entry& entry : entries_) {
    if (entry.shape != shape) continue;
    entry.last_use = ++uses_;
    return entry.schedule;
  }
  Entry planned{shape, std::make_shared<const Schedule>(routes.plan(shape, team)), ++uses_};
  if (entries_.size() < most_entries) return entries_.emplace_back(std::move(planned)).schedule;
  const auto used_earlier = [](const Entry& a, const Entry& b) { return a.last_use < b.last_use; };
  Entry& oldest = *std::min_element(entries_.begin(), entries_.end(), used_earlier);
  oldest = std::move(planned);
  return oldest.schedule;
}

// Without a Builder, which would leave out an empty message and take one to the rank itself for a copy.
const std::shared_ptr<const Schedule>& PlanCache::for_message(const Shape& shape) {
  constexpr std::size_t most_entries = 256;
  const std::tuple key{shape.collective, shape.root, shape.agreed_bytes()};
  if (const auto known = messages_.find(key); known != messages_.end()) return known->second;
  if (messages_.size() == most_entries) messages_.clear();
  const Step step{.bytes = shape.agreed_bytes(),
                  .peer = shape.root,
                  .action = shape.collective == message_send ? Action::send : Action::receive,
                  .target_space = Space::receive};
  return messages_[key] = std::make_shared<const Schedule>(std::vector{step}, std::span<const Edge>(), 0);
}

}  // namespace sidelane::core
