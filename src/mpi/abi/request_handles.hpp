// The MPI_Request values that stand for offloaded calls. The library never sees them in a completion call:
// we put null requests in their place.
#pragma once

#include "mpi/abi/library.hpp"

namespace sidelane::mpi {

MPI_Request new_handle();
void free_handle(MPI_Request handle);

}  // namespace sidelane::mpi
