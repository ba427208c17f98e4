// Where the plain libraries differ in what they get right or forgive. Programs keep within that.
#pragma once

#include <mpi.h>

namespace generator {

#ifdef OPEN_MPI
constexpr bool forgives_room_in_bcast = true;
constexpr bool forgives_absence_from_allreduce = true;
// MPI_Ialltoallw gives wrong bytes, and a rank with no data in either call falls out of step.
constexpr bool gets_uneven_ialltoall_in_place_wrong = true;
#else
constexpr bool forgives_room_in_bcast = false;
constexpr bool forgives_absence_from_allreduce = false;
constexpr bool gets_uneven_ialltoall_in_place_wrong = false;
#endif

#if MPI_VERSION >= 4 || defined(OPEN_MPI)
constexpr bool has_persistent_collectives = true;
#else
constexpr bool has_persistent_collectives = false;
#endif

// MPI_Gather_init, MPI_Allgather_init and MPI_Scatter_init.
#if defined(MPICH_NUMVERSION) && MPICH_NUMVERSION < 40100000
constexpr bool gets_persistent_gathers_wrong = true;
#else
constexpr bool gets_persistent_gathers_wrong = false;
#endif

}  // namespace generator
