// Checks an MPI call's arguments and turns them into the engine's description.
#pragma once

#include <optional>

#include "api/team.hpp"
#include "mpi/arguments.hpp"
#include "mpi/objects/user_buffer.hpp"
#include "telemetry/counters.hpp"

namespace sidelane::mpi {

inline bool is_null(MPI_Datatype type) { return type == MPI_DATATYPE_NULL || type == MPI_Datatype{}; }

// For a reduction: sets its type and operation, or returns why the library must do it.
std::optional<Reason> classify_reduction(const Arguments& arguments, std::pair<Type, Op>& reduction);

// Shape::agreed_bytes() without the cost and the checks of describing the call, which may yet pass through.
// A bad count or type gives 1, so that the call is not taken for one without data.
std::uint64_t agreed_bytes(core::Collective collective, const Arguments& arguments,
                           const core::Topology& team);

// The non-empty blocks of both buffers, in the order of their streams.
struct UserBlocks {
  std::vector<TypedBlock> send;  // of an allgather in place, what is to be put in that place first
  std::vector<TypedBlock> receive;
};

// Fills in the shape, whose collective is set. Throws an error that names the argument at fault.
void describe(const Arguments& arguments, const core::Topology& team, core::Shape& shape, UserBlocks& blocks);

}  // namespace sidelane::mpi
