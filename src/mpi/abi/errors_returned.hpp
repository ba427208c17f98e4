#pragma once

#include "mpi/abi/library.hpp"

namespace sidelane::mpi {

// For start-up. Calls without a communicator report to one of these two, depending on the version of MPI.
class ErrorsReturned {
 public:
  ErrorsReturned() {
    for (auto& [comm, handler] : saved_) {
      LIBRARY(MPI_Comm_get_errhandler)(comm, &handler);
      LIBRARY(MPI_Comm_set_errhandler)(comm, MPI_ERRORS_RETURN);
    }
  }
  ErrorsReturned(const ErrorsReturned&) = delete;
  ~ErrorsReturned() {
    for (auto& [comm, handler] : saved_) {
      LIBRARY(MPI_Comm_set_errhandler)(comm, handler);
      LIBRARY(MPI_Errhandler_free)(&handler);
    }
  }

 private:
  std::array<std::pair<MPI_Comm, MPI_Errhandler>, 2> saved_{{{MPI_COMM_WORLD, {}}, {MPI_COMM_SELF, {}}}};
};

}  // namespace sidelane::mpi
