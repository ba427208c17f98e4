// The thread level that the program sees. SIDELANE_PROGRESS=on needs a higher one of the library.
#pragma once

#include <optional>

#include "mpi/abi/library.hpp"

namespace sidelane::mpi {

struct ThreadLevel {
  static int of_library() {
    int level = MPI_THREAD_SINGLE;
    LIBRARY(MPI_Query_thread)(&level);
    return level;
  }
  static int of_program() { return shown ? *shown : of_library(); }

  static inline std::optional<int> shown;  // set in MPI_Init, if we have asked for more
};

}  // namespace sidelane::mpi
