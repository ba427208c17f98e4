// SIDELANE_TRACE: all ranks' timelines as one file in Chrome's trace event format, which Perfetto opens.
#pragma once

#include <sidelane/calls.hpp>

#include "api/context.hpp"

namespace sidelane::mpi {

// Collective, through `run`. Rank 0 writes the file.
void write_trace(core::Context& context, const std::string& file, core::FunctionRef<bool(const Call&)> run);

}  // namespace sidelane::mpi
