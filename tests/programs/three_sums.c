// Three nonblocking sums on a duplicate of the world. It fails if one is wrong.
#include <mpi.h>

enum { count = 5000 };

int main(int argc, char** argv) {
  static int values[count];
  int size = 0;
  int wrong = 0;
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Init(&argc, &argv);
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  MPI_Comm_size(comm, &size);
  for (int round = 1; round <= 3; ++round) {
    MPI_Request request = MPI_REQUEST_NULL;
    for (int i = 0; i < count; ++i) values[i] = round + i;
    MPI_Iallreduce(MPI_IN_PLACE, values, count, MPI_INT, MPI_SUM, comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int i = 0; i < count; ++i) wrong |= values[i] != size * (round + i);
  }
  MPI_Comm_free(&comm);
  MPI_Finalize();
  return wrong;
}
