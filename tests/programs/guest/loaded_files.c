// Makes a sum, and prints the files that are then mapped.
#include <mpi.h>
#include <stdio.h>

int main(int argc, char** argv) {
  int value = 1;
  MPI_Init(&argc, &argv);
  MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  FILE* maps = fopen("/proc/self/maps", "r");
  for (char line[4096]; fgets(line, sizeof line, maps) != NULL;) fputs(line, stdout);
  fclose(maps);
  MPI_Finalize();
  return 0;
}
