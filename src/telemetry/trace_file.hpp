// SIDELANE_TRACE: all ranks' timelines as one file in Chrome's trace event format, which Perfetto opens.
#pragma once

#include <span>
#include <string>

#include "telemetry/timeline.hpp"

namespace sidelane::mpi {

// `events` are in the order of the ranks. `counts` has two numbers a rank: its events, and those it dropped.
void write_trace_file(const std::string& file, std::span<core::Timeline::Event> events,
                      std::span<const std::uint64_t> counts);

}  // namespace sidelane::mpi
