// MPI's predefined datatypes and operations, as the engine's.
#pragma once

#include <optional>

#include "datatype/types.hpp"
#include "mpi/abi/library.hpp"

namespace sidelane::mpi {

enum class TypeGroup { signed_integer, unsigned_integer, real, complex };

// The type of a group that has this size, as Fortran's kinds need.
std::optional<Type> sized_type(TypeGroup group, std::int64_t bytes);

// Nothing for the types on which MPI defines no reduction, such as MPI_CHAR.
std::optional<Type> element_type(MPI_Datatype predefined, std::int64_t bytes);

class PredefinedOps {
 public:
  // Once the library is there.
  static void load();
  // Nothing for a user's operation.
  static std::optional<Op> find(MPI_Op op) {
    const auto* found = std::find(handles.begin(), handles.end(), op);
    return found == handles.end() ? std::nullopt : std::optional(static_cast<Op>(found - handles.begin()));
  }
  static MPI_Op handle(Op op) { return handles[static_cast<std::size_t>(op)]; }

 private:
  static inline std::array<MPI_Op, core::op_names.size()> handles{};  // in the order of Op
};

}  // namespace sidelane::mpi
