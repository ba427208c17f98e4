// Creates a Context from an MPI communicator.
#pragma once

#include <sidelane/from_mpi.h>
#include <sidelane/sidelane.hpp>

namespace sidelane {

// Collective over `comm`, which is not used afterwards.
inline Context from_mpi(MPI_Comm comm) {
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(comm, &rank);
  MPI_Comm_size(comm, &size);
  return {rank, size, [&comm](std::span<const std::byte> mine, std::span<std::byte> all) {
            if (sidelane_allgather_by_mpi(mine.data(), all.data(), mine.size(), &comm) != MPI_SUCCESS) {
              throw Error(SIDELANE_UNAVAILABLE, "MPI_Allgather failed during start-up");
            }
          }};
}

}  // namespace sidelane
