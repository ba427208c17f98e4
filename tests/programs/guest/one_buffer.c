// One nonblocking sum. With an argument, its buffer is one that the processor cannot read.
#include <mpi.h>
#include <stdio.h>
#include <sys/mman.h>

int main(int argc, char** argv) {
  int sum = 0;
  void* buffer = mmap(NULL, sizeof sum, argc > 1 ? PROT_NONE : PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Init(&argc, &argv);
  MPI_Iallreduce(buffer, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  puts("in place");
  MPI_Finalize();
  return sum;
}
