#include "engine/executor/regions.hpp"

#include <algorithm>

#include "engine/executor/data_path.hpp"
#include "transport/network.hpp"

namespace sidelane::core {
namespace {

// Pinning more than this for nothing costs more than a further registration.
constexpr std::uint64_t widest_gap = MiB;

Range range_moved(const Step& step) { return step.receives() ? step.target() : step.source(); }

auto place_of_region(const Writer* writer, Range range) {
  return std::tuple(reinterpret_cast<std::uintptr_t>(writer), range.space, range.offset);
}

}  // namespace

void Regions::plan(const Execution& execution, const Network& network, DataPath& data, bool is_lasting) {
  is_planned_ = true;
  for (const StepState& state : execution.steps) {
    const Step& step = *state.step;
    if ((step.action != Action::send && step.action != Action::receive) || step.peer == execution.rank)
      continue;
    const PeerRoute& route = network.route(state.peer);
    if (route.writer == nullptr || step.bytes <= route.eager_limit) continue;
    if (const std::byte* start = data.address(execution, range_moved(step))) {
      const Writer::Role role = step.receives() ? Writer::Role::target : Writer::Role::source;
      entries_.push_back(
          {route.writer, range_moved(step), {{start, step.bytes}, role, step.bytes, is_lasting}});
    }
  }
  std::sort(entries_.begin(), entries_.end(), [](const Entry& a, const Entry& b) {
    return place_of_region(a.writer, a.range) < place_of_region(b.writer, b.range);
  });

  // A gap is bridged only where the buffer is in one piece, so nothing outside it is ever registered.
  const auto absorb = [&](Entry& into, const Entry& next) {
    if (into.writer != next.writer || into.range.space != next.range.space ||
        next.range.offset > into.range.end() + widest_gap)
      return false;
    const Range both{into.range.space, into.range.offset,
                     std::max(into.range.end(), next.range.end()) - into.range.offset};
    if (data.address(execution, both) == nullptr) return false;
    into.range = both;
    into.region.memory = {into.region.memory.data(), both.bytes};
    into.region.traffic += next.region.traffic;
    if (into.region.role != next.region.role) into.region.role = Writer::Role::both;
    return true;
  };
  std::size_t kept = 0;
  for (Entry& entry : entries_) {
    if (kept > 0 && absorb(entries_[kept - 1], entry)) continue;
    std::swap(entries_[kept++], entry);
  }
  entries_.resize(kept);
}

Region* Regions::find(const StepState& step, const Network& network, DataPath& data, bool is_lasting) {
  if (!is_planned_) plan(step.execution(), network, data, is_lasting);
  const Writer* writer = network.route(step.peer).writer;
  const Range range = range_moved(*step.step);
  const auto after = std::upper_bound(entries_.begin(), entries_.end(), place_of_region(writer, range),
                                      [](const auto& place, const Entry& entry) {
                                        return place < place_of_region(entry.writer, entry.range);
                                      });
  if (after == entries_.begin()) return nullptr;
  Entry& entry = *std::prev(after);
  const bool holds_it =
      entry.writer == writer && entry.range.space == range.space && range.end() <= entry.range.end();
  return holds_it ? &entry.region : nullptr;
}

bool Regions::has(Space space) const {
  return std::any_of(entries_.begin(), entries_.end(),
                     [&](const Entry& entry) { return entry.range.space == space; });
}

}  // namespace sidelane::core
