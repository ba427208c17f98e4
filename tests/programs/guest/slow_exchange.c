// Preloaded. Rank 1 goes on polling the library for a second after it has sent the last messages of the job.
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>

// NOLINTNEXTLINE(readability-identifier-naming): MPI's name
int PMPI_Isend(const void* in, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm,
               MPI_Request* request) {
  const int result =
      ((__typeof__(&PMPI_Isend))dlsym(RTLD_NEXT, "PMPI_Isend"))(in, count, type, to, tag, comm, request);
  int rank = 0;
  PMPI_Comm_rank(comm, &rank);
  if (rank != 1 || to != 0 || count != 0) return result;
  int found = 0;
  for (const double end = PMPI_Wtime() + 1; PMPI_Wtime() < end;)
    PMPI_Iprobe(MPI_ANY_SOURCE, 0, comm, &found, MPI_STATUS_IGNORE);
  puts("rank 1 was slow");
  return result;
}
