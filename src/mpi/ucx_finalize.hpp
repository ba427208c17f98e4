// Keeps MPICH before 4.2 from hanging in MPI_Finalize over UCX's TCP transport.
//
// There each rank asks every peer that it has sent to for an acknowledgement, and stops answering once it has
// them all. So a rank waits for ever if a peer needs nothing from it, or has had its answer early. Sidelane
// changes who sends to whom, and would bring this on programs that never had it. No rank hangs if each has
// sent to every other, and none polls the library once another has begun to ask.
#pragma once

#include "mpi/abi/library.hpp"

namespace sidelane::mpi {

bool library_can_hang_in_finalize();

// Collective. The first condition.
void exchange_with_every_rank(MPI_Comm comm);
// The second, where there is no engine to run a barrier: it gives the others time to end that exchange.
void pause_after_exchange();

}  // namespace sidelane::mpi
