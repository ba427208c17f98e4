// Reductions that MPI does not define but the loaded library does, such as a sum of MPI_CHAR.
#pragma once

#include <optional>

#include "bootstrap/bootstrap.hpp"
#include "datatype/types.hpp"
#include "mpi/abi/library.hpp"

namespace sidelane::mpi {

class ExtraReductions {
 public:
  // Collective. Tries the library on a few values, and keeps the pairs for which one of our kernels gives its
  // results on all ranks. Libraries differ in which they accept, and in whether a character has a sign.
  static void learn(const core::Bootstrap& bootstrap);
  static std::optional<Type> find(MPI_Datatype datatype, Op op);
};

}  // namespace sidelane::mpi
