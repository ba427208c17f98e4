#include "schedule/schedule.hpp"

#include <numeric>

namespace sidelane::core {

Schedule::Index::Index(std::size_t keys, const auto& for_each) : starts_(keys + 1) {
  for_each([&](std::size_t key, StepId /*step*/) { ++starts_[key + 1]; });
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
  items_.resize(starts_.back());
  std::vector<std::uint32_t> next = starts_;
  for_each([&](std::size_t key, StepId step) { items_[next[key]++] = step; });
}

Schedule::Schedule(std::vector<Step> steps, std::span<const Edge> edges, std::uint64_t scratch_bytes)
    : steps_(std::move(steps)), scratch_bytes_(scratch_bytes) {
  steps_.shrink_to_fit();
  for (Step& step : steps_) {
    step.prerequisites = 0;
    if (step.receives()) sources_.push_back(step.peer);
  }
  std::sort(sources_.begin(), sources_.end());
  sources_.erase(std::unique(sources_.begin(), sources_.end()), sources_.end());
  sources_.shrink_to_fit();
  for (const Edge& edge : edges) ++steps_[edge.after].prerequisites;

  followers_ = Index(steps_.size(), [&](const auto& add) {
    for (const Edge& edge : edges) add(edge.before, edge.after);
  });
  receives_ = Index(sources_.size(), [&](const auto& add) {
    for (StepId id = 0; id < size(); ++id) {
      if (steps_[id].receives()) add(source_number(steps_[id].peer), id);
    }
  });
}

}  // namespace sidelane::core
