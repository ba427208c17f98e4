// A layer whose MPI_Allgather is wrong once the program has split a communicator, for the generator to find.
#pragma GCC visibility push(default)
#include <mpi.h>
#pragma GCC visibility pop

namespace {
bool has_split = false;
}

int MPI_Comm_split(MPI_Comm comm, int colour, int key, MPI_Comm* part) {
  has_split = true;
  return PMPI_Comm_split(comm, colour, key, part);
}

int MPI_Allgather(const void* in, int in_count, MPI_Datatype in_type, void* out, int out_count,
                  MPI_Datatype out_type, MPI_Comm comm) {
  const int result = PMPI_Allgather(in, in_count, in_type, out, out_count, out_type, comm);
  if (has_split && out_count > 0) ++*static_cast<char*>(out);
  return result;
}
