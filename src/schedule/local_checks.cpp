#include "schedule/local_checks.hpp"

#include <algorithm>
#include <array>

#include "base/error.hpp"

namespace sidelane::core {
namespace {

std::uint64_t space_bytes(const RankPlan& plan, Space space) {
  return space == Space::scratch ? plan.schedule.scratch_bytes() : plan.shape.stream_bytes(space);
}

void check_range(const RankPlan& plan, StepId id, Range range) {
  if (range.end() > space_bytes(plan, range.space))
    reject("rank {} step {} leaves its buffer", plan.team.rank, id);
  if (range.offset % plan.shape.element != 0 || range.bytes % plan.shape.element != 0) {
    reject("rank {} step {} splits an element", plan.team.rank, id);
  }
}

// Works element by element, and so shares no code with the builder's intervals, which it checks.
class RaceFinder {
 public:
  explicit RaceFinder(const RankPlan& plan) : plan_(plan), seen_(plan.schedule.size(), none) {
    for (const Space space : {Space::receive, Space::scratch}) {
      cells(space).resize(space_bytes(plan, space) / plan.shape.element);
    }
  }

  void access(StepId step, Range range, bool writes) {
    if (range.space == Space::send) return;
    const std::uint32_t element = plan_.shape.element;
    for (Cell& cell : std::span(cells(range.space)).subspan(range.offset / element, range.bytes / element)) {
      require_order(cell.writer, step);
      if (writes) {
        for (auto reader = cell.readers; reader != none; reader = readers_[reader].second) {
          require_order(readers_[reader].first, step);
        }
        cell = {step, none};
      } else {
        readers_.emplace_back(step, cell.readers);
        cell.readers = static_cast<std::uint32_t>(readers_.size() - 1);
      }
    }
  }

 private:
  static constexpr std::uint32_t none = ~std::uint32_t{0};
  struct Cell {
    StepId writer = none;
    std::uint32_t readers = none;  // a list in readers_
  };

  std::vector<Cell>& cells(Space space) { return cells_[static_cast<std::size_t>(space)]; }

  void require_order(StepId before, StepId after) {
    if (before == none || before == after || (before == proven_.before && after == proven_.after)) return;
    ++search_;
    stack_.assign(1, before);
    while (!stack_.empty()) {
      const std::span<const StepId> followers = plan_.schedule.followers(stack_.back());
      stack_.pop_back();
      if (std::find(followers.begin(), followers.end(), after) != followers.end()) {
        proven_ = {before, after};
        return;
      }
      for (const StepId next : followers) {
        if (next < after && std::exchange(seen_[next], search_) != search_) stack_.push_back(next);
      }
    }
    reject("rank {} steps {} and {} race for one range", plan_.team.rank, before, after);
  }

  const RankPlan& plan_;
  std::array<std::vector<Cell>, 3> cells_;
  std::vector<std::pair<StepId, std::uint32_t>> readers_;
  Edge proven_{none, none};
  std::uint32_t search_ = 0;
  std::vector<std::uint32_t> seen_;
  std::vector<StepId> stack_;
};

}  // namespace

void check_locally(const RankPlan& plan) {
  const int rank = plan.team.rank;
  RaceFinder races(plan);
  for (StepId id = 0; id < plan.schedule.size(); ++id) {
    const Step& step = plan.schedule[id];
    if (step.has_peer() && (step.peer < 0 || step.peer >= plan.team.size() || step.peer == rank)) {
      reject("rank {} step {} names rank {} as its peer", rank, id, step.peer);
    }
    if (step.bytes == 0) continue;
    const Range source = step.source();
    const Range target = step.target();
    if (step.has_source()) {
      check_range(plan, id, source);
      races.access(id, source, false);
    }
    if (!step.has_target()) continue;
    check_range(plan, id, target);
    if (target.space == Space::send) reject("rank {} step {} writes the send buffer", rank, id);
    if (step.has_source() && source != target && source.space == target.space &&
        source.offset < target.end() && target.offset < source.end()) {
      reject("rank {} step {} overlaps its own source", rank, id);
    }
    races.access(id, target, true);
  }
}

}  // namespace sidelane::core
