// Brings Fortran programs into the drop-in layer.
//
// Open MPI's Fortran bindings call PMPI_* and so pass by any wrapper; MPICH's mpi_f08 does for half of its
// calls. We point those imports, in the binding libraries alone, at our MPI_* functions. The bindings then go
// on converting handles, sentinels and array sections themselves, and PMPI_* keeps its meaning for everyone
// else.
#pragma once

namespace sidelane::mpi {

// A binding that is loaded after MPI_Init gets only the request functions: ranks may load it at different
// times, and its collectives must take the same way on all of them.
enum class Redirect { everything, request_functions };

void redirect_fortran_bindings(Redirect which);

}  // namespace sidelane::mpi
