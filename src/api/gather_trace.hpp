// Brings all ranks' timelines to rank 0, which writes them.
#pragma once

#include <sidelane/calls.hpp>

#include "api/context.hpp"
#include "telemetry/trace_file.hpp"

namespace sidelane::core {

// Collective. `run` makes a call on the world team, and is false if that failed. Inline, so that only who
// uses it must link the telemetry.
inline void gather_trace(Context& context, FunctionRef<bool(const Call&)> run, const std::string& file) {
  context.engine().collect_trace();
  auto [events, dropped] = context.timeline()->take();
  // Only the time of day means the same on all hosts.
  const Clock::duration shift =
      std::chrono::system_clock::now().time_since_epoch() - Clock::now().time_since_epoch();
  for (Timeline::Event& event : events) {
    event.begin += shift;
    event.end += shift;
  }

  const bool is_root = context.world().rank() == 0;
  const std::array<std::uint64_t, 2> own_counts{events.size(), dropped};
  std::vector<std::uint64_t> counts(is_root ? 2 * context.world().size() : 0);
  if (!run(gather(own_counts, counts, 0))) return;
  std::vector<Block> blocks;
  std::int64_t bytes = 0;
  for (std::size_t rank = 0; 2 * rank < counts.size(); ++rank) {
    blocks.emplace_back(bytes, static_cast<std::int64_t>(counts[2 * rank] * sizeof(Timeline::Event)));
    bytes += blocks.back().count;
  }
  std::vector<Timeline::Event> all(bytes / sizeof(Timeline::Event));
  if (run(gatherv(std::as_bytes(std::span(events)), std::as_writable_bytes(std::span(all)), blocks, 0)) &&
      is_root)
    mpi::write_trace_file(file, all, counts);
}

}  // namespace sidelane::core
