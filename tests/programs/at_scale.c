/* Runs collectives on regular and irregular communicators, compares them with computed answers, and prints
 * what the job has cost: at_scale [LAUNCH_TIME], with the time in seconds since 1970. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { large = 75000, block = 300 };

static void require(int condition, const char* what) {
  if (condition) return;
  fprintf(stderr, "wrong result of %s\n", what);
  MPI_Abort(MPI_COMM_WORLD, 1);
}

static double kib_in(const char* path, const char* field) {
  char line[256];
  double kib = 0;
  FILE* file = fopen(path, "r");
  require(file != NULL, path);
  while (fgets(line, sizeof line, file) != NULL) {
    if (strncmp(line, field, strlen(field)) == 0) kib = strtod(line + strlen(field), NULL);
  }
  fclose(file);
  return kib;
}

/* The mean over the ranks of their private pages, their shares of shared ones, and their page tables. */
static double mib_a_rank(int ranks) {
  PMPI_Barrier(MPI_COMM_WORLD);
  double kib = kib_in("/proc/self/smaps_rollup", "Pss:") + kib_in("/proc/self/status", "VmPTE:");
  PMPI_Allreduce(MPI_IN_PLACE, &kib, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
  return kib / 1024 / ranks;
}

#define RUN(blocking, nonblocking, ...)       \
  if (is_blocking) {                          \
    blocking(__VA_ARGS__, comm);              \
  } else {                                    \
    MPI_Request request;                      \
    nonblocking(__VA_ARGS__, comm, &request); \
    MPI_Wait(&request, MPI_STATUS_IGNORE);    \
  }

static void check_vectors(MPI_Comm comm, int rank, int size, int is_blocking, int count) {
  int* values = malloc(count * sizeof(int));
  for (int i = 0; i < count; ++i) values[i] = rank + i;
  RUN(MPI_Allreduce, MPI_Iallreduce, MPI_IN_PLACE, values, count, MPI_INT, MPI_SUM)
  for (int i = 0; i < count; ++i) require(values[i] == size * (size - 1) / 2 + size * i, "allreduce");
  for (int i = 0; i < count; ++i) values[i] = rank - i;
  RUN(MPI_Bcast, MPI_Ibcast, values, count, MPI_INT, size / 2)
  for (int i = 0; i < count; ++i) require(values[i] == size / 2 - i, "bcast");
  free(values);
}

static void check_blocks(MPI_Comm comm, int rank, int size, int is_blocking, int count) {
  const int total = size * count;
  int* out = calloc(total, sizeof(int));
  int* in = calloc(total, sizeof(int));
  for (int i = 0; i < total; ++i) out[i] = rank * total + i;
  RUN(MPI_Gather, MPI_Igather, out, count, MPI_INT, in, count, MPI_INT, 0)
  for (int i = 0; rank == 0 && i < total; ++i) require(in[i] == i / count * total + i % count, "gather");
  RUN(MPI_Alltoall, MPI_Ialltoall, out, count, MPI_INT, in, count, MPI_INT)
  for (int i = 0; i < total; ++i) require(in[i] == i / count * total + rank * count + i % count, "alltoall");
  free(out);
  free(in);
}

static void check(MPI_Comm comm) {
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(comm, &rank);
  MPI_Comm_size(comm, &size);
  for (int is_blocking = 0; is_blocking < 2; ++is_blocking) {
    check_vectors(comm, rank, size, is_blocking, 1);
    check_vectors(comm, rank, size, is_blocking, large);
    check_blocks(comm, rank, size, is_blocking, 1);
    check_blocks(comm, rank, size, is_blocking, block);
  }
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  PMPI_Barrier(MPI_COMM_WORLD);
  struct timespec now;
  timespec_get(&now, TIME_UTC);
  const double start_up =
      argc > 1 ? (double)now.tv_sec + (double)now.tv_nsec / 1e9 - strtod(argv[1], NULL) : 0;
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  const double at_start = mib_a_rank(size);

  check(MPI_COMM_WORLD);
  /* Every third rank; the same backwards; and two that start in stride and then leave it. */
  const int colors[] = {rank % 3, rank % 3, rank % 5 < 3};
  const int keys[] = {rank, -rank, rank};
  for (int i = 0; i < 3; ++i) {
    MPI_Comm part = MPI_COMM_NULL;
    MPI_Comm_split(MPI_COMM_WORLD, colors[i], keys[i], &part);
    check(part);
    MPI_Comm_free(&part);
  }

  const double at_end = mib_a_rank(size);
  if (rank == 0) printf("right %.2f %.1f %.1f\n", start_up, at_start, at_end);
  return MPI_Finalize();
}
