// A library that makes its last collectives, and ends MPI, in its ELF destructor.
#include <mpi.h>
#include <stdio.h>

enum { count = 100000 };

__attribute__((destructor)) static void end(void) {
  static int values[count] = {1};
  int size = 0;
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPI_Iallreduce(MPI_IN_PLACE, values, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  MPI_Finalize();
  if (values[0] == size) puts("ended in order");
}
