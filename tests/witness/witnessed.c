// Makes a known number of collectives, in the ways that the witness could miss or count twice.
#include <mpi.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#if MPI_VERSION < 4
#include <mpi-ext.h>
#define MPI_Allreduce_init MPIX_Allreduce_init
#endif

// NOLINTNEXTLINE(readability-non-const-parameter): MPI's signature
static void keep(void* in, void* out, int* count, MPI_Datatype* type) {
  (void)in, (void)out, (void)count, (void)type;
}

static void leave(void) {
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Finalize();
  _exit(0);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int value = 1;
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Iallreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  MPI_Allreduce_init(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, MPI_INFO_NULL, &request);
  for (int start = 0; start < 3; ++start) {
    MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  }
  MPI_Request_free(&request);

  int (*volatile broadcast)(void*, int, MPI_Datatype, int, MPI_Comm) = MPI_Bcast;
  broadcast(&value, 1, MPI_INT, 0, MPI_COMM_WORLD);
  MPI_Bcast(&value, 1, MPI_INT, 0, MPI_COMM_WORLD);

  // Only the library can run this one.
  MPI_Op own = MPI_OP_NULL;
  MPI_Op_create(keep, 1, &own);
  MPI_Scan(MPI_IN_PLACE, &value, 1, MPI_INT, own, MPI_COMM_WORLD);
  MPI_Op_free(&own);

  if (fork() == 0) _exit(0);
  wait(NULL);
  return atexit(leave);
}
