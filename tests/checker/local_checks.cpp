#include "checker/local_checks.hpp"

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
  explicit RaceFinder(const RankPlan& plan)
      : plan_(plan), prerequisites_(plan.schedule.size(), none), precedes_(plan.schedule.size(), none) {
    for (const Space space : {Space::receive, Space::scratch}) {
      cells(space).resize(space_bytes(plan, space) / plan.shape.element);
    }
    for (StepId id = 0; id < plan.schedule.size(); ++id) {
      for (const StepId follower : plan.schedule.followers(id)) push(prerequisites_[follower], id);
    }
  }

  void access(StepId step, Range range, bool writes) {
    if (range.space == Space::send) return;
    const std::uint32_t element = plan_.shape.element;
    for (Cell& cell : std::span(cells(range.space)).subspan(range.offset / element, range.bytes / element)) {
      // The readers are known to follow the writer.
      if (!writes || cell.readers == none) require_order(cell.writer, step);
      if (writes) {
        for (List reader = cell.readers; reader != none; reader = links_[reader].rest) {
          require_order(links_[reader].step, step);
        }
        cell = {step, none};
      } else {
        push(cell.readers, step);
      }
    }
  }

 private:
  using List = std::uint32_t;  // of steps, in links_
  static constexpr std::uint32_t none = ~std::uint32_t{0};
  struct Link {
    StepId step;
    List rest;
  };
  struct Cell {
    StepId writer = none;
    List readers = none;
  };

  std::vector<Cell>& cells(Space space) { return cells_[static_cast<std::size_t>(space)]; }

  void push(List& list, StepId step) {
    links_.push_back({step, list});
    list = static_cast<List>(links_.size() - 1);
  }

  // Searches back from `after`, breadth first, and goes on where the last question about that step left off.
  void require_order(StepId before, StepId after) {
    if (before == none || before == after) return;
    if (found_.empty() || found_.front() != after) {
      found_.assign(1, after);
      searched_ = 0;
    }
    while (precedes_[before] != after) {
      if (searched_ == found_.size())
        reject("rank {} steps {} and {} race for one range", plan_.team.rank, before, after);
      for (List link = prerequisites_[found_[searched_++]]; link != none; link = links_[link].rest) {
        if (std::exchange(precedes_[links_[link].step], after) != after) found_.push_back(links_[link].step);
      }
    }
  }

  const RankPlan& plan_;
  std::array<std::vector<Cell>, 3> cells_;
  std::vector<Link> links_;
  std::vector<List> prerequisites_;
  std::vector<StepId> precedes_;  // for each step, the last one that it was found to precede
  std::vector<StepId> found_;
  std::size_t searched_ = 0;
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
