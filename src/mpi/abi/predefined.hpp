// MPI's predefined datatypes and operations, as the engine's.
#pragma once

#include <optional>

#include "mpi/abi/library.hpp"

namespace sidelane::mpi {

enum class TypeGroup { signed_integer, unsigned_integer, real, complex };

// The type of a group that has this size, as Fortran's kinds need.
std::optional<Type> sized_type(TypeGroup group, std::int64_t bytes);

// Nothing for the types on which MPI defines no reduction, such as MPI_CHAR.
std::optional<Type> element_type(MPI_Datatype predefined, std::int64_t bytes);
// Nothing for a user's operation.
std::optional<Op> predefined_op(MPI_Op op);

}  // namespace sidelane::mpi
