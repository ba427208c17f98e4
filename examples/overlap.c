/* How much of an MPI_Ialltoall is hidden behind other work? This is plain MPI: run it with and without
 * Sidelane. Given the milliseconds of work, it prints the collective's time alone, the time that it adds to
 * the work, and the share that is hidden. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <threads.h>

enum { COUNT = 1 << 20, ROUNDS = 7 };

static int rank, ranks;
static long *sent, *received;

static long value(long round, long from, long to, long i) {
  return ((round * ranks + from) * ranks + to) * COUNT + i;
}

static int ascending(const void* a, const void* b) {
  return (*(const double*)a > *(const double*)b) - (*(const double*)a < *(const double*)b);
}

/* Seconds spent posting and waiting, on the slowest rank. */
static double exchange(long round, long work_ms) {
  for (long i = 0; i < (long)ranks * COUNT; ++i) sent[i] = value(round, rank, i / COUNT, i % COUNT);
  MPI_Barrier(MPI_COMM_WORLD);

  MPI_Request request = MPI_REQUEST_NULL;
  double exposed = -MPI_Wtime();
  MPI_Ialltoall(sent, COUNT, MPI_LONG, received, COUNT, MPI_LONG, MPI_COMM_WORLD, &request);
  exposed += MPI_Wtime();
  if (work_ms > 0) thrd_sleep(&(struct timespec){work_ms / 1000, work_ms % 1000 * 1000000}, NULL);
  exposed -= MPI_Wtime();
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  exposed += MPI_Wtime();

  MPI_Allreduce(MPI_IN_PLACE, &exposed, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  for (long i = 0; i < (long)ranks * COUNT; ++i) {
    if (received[i] == value(round, i / COUNT, rank, i % COUNT)) continue;
    fprintf(stderr, "wrong result on rank %d at element %ld\n", rank, i);
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  return exposed;
}

static double median_ms(long work_ms) {
  double times[ROUNDS];
  for (int round = 0; round < ROUNDS; ++round) times[round] = exchange(round, work_ms);
  qsort(times, ROUNDS, sizeof *times, ascending);
  return times[ROUNDS / 2] * 1e3;
}

int main(int argc, char** argv) {
  const long work_ms = argc == 2 ? strtol(argv[1], NULL, 10) : 0;
  if (work_ms <= 0) {
    fputs("usage: overlap WORK_MILLISECONDS\n", stderr);
    return 2;
  }
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  sent = calloc((size_t)ranks * COUNT, sizeof *sent);
  received = calloc((size_t)ranks * COUNT, sizeof *received);
  if (sent == NULL || received == NULL) return MPI_Abort(MPI_COMM_WORLD, 1);

  const double alone = median_ms(0);
  const double exposed = median_ms(work_ms);
  if (rank == 0)
    printf("%12.2f%14.2f%9.0f%%\n", alone, exposed, exposed < alone ? 100 * (1 - exposed / alone) : 0);
  free(sent);
  free(received);
  return MPI_Finalize();
}
