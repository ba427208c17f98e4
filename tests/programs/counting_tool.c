// A profiling tool that counts calls. With -DLOOK_UP='"MPI_"' or '"PMPI_"' it finds the next function by
// dlsym.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>

#ifdef LOOK_UP
#define ONWARD(Name) ((__typeof__(&MPI_##Name))dlsym(RTLD_NEXT, LOOK_UP #Name))
#else
#define ONWARD(Name) PMPI_##Name
#endif

static int inits;
static int copies;
static int sums;
static int waits;

int MPI_Init(int* argc, char*** argv) {
  ++inits;
  return ONWARD(Init)(argc, argv);
}

int MPI_Comm_dup(MPI_Comm comm, MPI_Comm* copy) {
  ++copies;
  return ONWARD(Comm_dup)(comm, copy);
}

int MPI_Iallreduce(const void* in, void* out, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm,
                   MPI_Request* request) {
  ++sums;
  return ONWARD(Iallreduce)(in, out, count, type, op, comm, request);
}

int MPI_Wait(MPI_Request* request, MPI_Status* status) {
  ++waits;
  return ONWARD(Wait)(request, status);
}

int MPI_Finalize(void) {
  printf("counted %d %d %d %d\n", inits, copies, sums, waits);
  fflush(stdout);
  return ONWARD(Finalize)();
}
