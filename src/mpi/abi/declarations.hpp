// MPI's types, constants and functions. A layer must serve libraries that are older and newer than the header
// that it was built with, so it declares for itself every function that it defines, and those of later
// versions that it calls. Where the header has one too, the compiler checks that they agree.
#pragma once

// NOLINTNEXTLINE(bugprone-macro-parentheses): the arguments are a name and a parameter list
#define DECLARE_MPI(Name, parameters)                            \
  extern "C" [[gnu::visibility("default")]] int Name parameters; \
  extern "C" [[gnu::visibility("default")]] int P##Name parameters;

#ifdef SIDELANE_STANDARD_ABI
#include "mpi/abi/standard_constants.hpp"
#include "mpi/abi/standard_functions.hpp"
#else
// MPICH 4.2 declares these without their const, and so may any library that has taken them from there.
// NOLINTBEGIN(readability-identifier-naming)
#define MPI_Request_get_status_all unused_get_status_all
#define MPI_Request_get_status_any unused_get_status_any
#define MPI_Request_get_status_some unused_get_status_some
#define PMPI_Request_get_status_all unused_get_status_all
#define PMPI_Request_get_status_any unused_get_status_any
#define PMPI_Request_get_status_some unused_get_status_some
// NOLINTEND(readability-identifier-naming)
#pragma GCC visibility push(default)
#include <mpi.h>
#pragma GCC visibility pop
#undef MPI_Request_get_status_all
#undef MPI_Request_get_status_any
#undef MPI_Request_get_status_some
#undef PMPI_Request_get_status_all
#undef PMPI_Request_get_status_any
#undef PMPI_Request_get_status_some
#endif

// MPI 4.0
DECLARE_MPI(MPI_Type_get_envelope_c, (MPI_Datatype, MPI_Count*, MPI_Count*, MPI_Count*, MPI_Count*, int*))
DECLARE_MPI(MPI_Type_get_contents_c, (MPI_Datatype, MPI_Count, MPI_Count, MPI_Count, MPI_Count, int*,
                                      MPI_Aint*, MPI_Count*, MPI_Datatype*))

// MPI 4.1
DECLARE_MPI(MPI_Request_get_status_all, (int, const MPI_Request*, int*, MPI_Status*))
DECLARE_MPI(MPI_Request_get_status_any, (int, const MPI_Request*, int*, int*, MPI_Status*))
DECLARE_MPI(MPI_Request_get_status_some, (int, const MPI_Request*, int*, int*, MPI_Status*))
