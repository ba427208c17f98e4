// Keeps MPICH before 4.2 from hanging in MPI_Finalize over UCX's TCP transport.
//
// There each rank asks every peer that it has sent to for an acknowledgement, and stops answering once it has
// them all. So a rank waits for ever if a peer needs nothing from it, or has had its answer early. Sidelane
// changes who sends to whom, and would bring this on programs that never had it. No rank hangs if each has
// sent to every other, and none polls the library once another has begun to ask.
#pragma once

#include "mpi/abi/library.hpp"

namespace sidelane::mpi {

// Collective, and does nothing with other libraries. It meets the first condition, and the second if `comm`
// spans the job and the launcher has a barrier for us. Otherwise that takes a barrier of the engine's.
void prepare_ucx_for_finalize(MPI_Comm comm, bool is_whole_job);

}  // namespace sidelane::mpi
