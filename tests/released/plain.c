/* A plain MPI program. Rank 0 runs the command in its argument, if any, and is then late for a blocking call.
 */
#include <mpi.h>
#include <stdlib.h>
#include <threads.h>

enum { COUNT = 50000 };

int main(int argc, char** argv) {
  static int values[COUNT];
  int rank = 0;
  int ranks = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  for (int i = 0; i < COUNT; ++i) values[i] = i;
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Iallreduce(MPI_IN_PLACE, values, COUNT, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  int wrong = 0;
  for (int i = 0; i < COUNT; ++i) wrong |= values[i] != i * ranks;

  if (rank == 0 && argc > 1) {
    wrong |= system(argv[1]) != 0;
    thrd_sleep(&(struct timespec){1, 0}, NULL);
  }
  MPI_Bcast(&rank, 1, MPI_INT, 0, MPI_COMM_WORLD);
  MPI_Finalize();
  return wrong || rank != 0;
}
