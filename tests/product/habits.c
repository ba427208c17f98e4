/* A program with one habit that the report should notice:
 *   habits
 * blocking|at_once|overlaps|messages|halo|large_blocking|large_at_once|large_overlaps|self|none|balanced
 * [pinned] In the first four the last rank is always late, so the others lose a known time whatever the
 * machine's speed.
 */
#include <mpi.h>
#include <sched.h>
#include <string.h>
#include <threads.h>

enum { ROUNDS = 3, LATENESS_MS = 100, MOST_RANKS = 8, COUNT = 4096 };

static void work(long milliseconds) { thrd_sleep(&(struct timespec){0, milliseconds * 1000000}, NULL); }

/* So that the ranks have at most a core each, however many the machine has. */
static void keep_to_one_core(void) {
  cpu_set_t cores;
  CPU_ZERO(&cores);
  CPU_SET(sched_getcpu(), &cores);
  sched_setaffinity(0, sizeof cores, &cores);
}

/* Large messages that could move during the work. */
static int exchange_halos(int peer) {
  enum { STEPS = 10, BYTES = 1 << 20, WORK_MS = 40 };
  static char sent[BYTES];
  static char received[BYTES];
  for (int step = 0; step < STEPS; ++step) {
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Irecv(received, BYTES, MPI_BYTE, peer, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Isend(sent, BYTES, MPI_BYTE, peer, 0, MPI_COMM_WORLD, &requests[1]);
    work(WORK_MS);
    MPI_Waitall(2, requests, statuses);
  }
  return MPI_Finalize();
}

/* Large all-to-alls between two ranks, and work that does not need their results. */
static int transpose(const char* how) {
  enum { STEPS = 5, BYTES = 2 << 20, WORK_MS = 80 };
  static char sent[2 * BYTES];
  static char received[2 * BYTES];
  const int overlaps = strcmp(how, "overlaps") == 0;
  for (int step = 0; step < STEPS; ++step) {
    if (strcmp(how, "blocking") == 0) {
      MPI_Alltoall(sent, BYTES, MPI_BYTE, received, BYTES, MPI_BYTE, MPI_COMM_WORLD);
    } else {
      MPI_Request request = MPI_REQUEST_NULL;
      MPI_Ialltoall(sent, BYTES, MPI_BYTE, received, BYTES, MPI_BYTE, MPI_COMM_WORLD, &request);
      if (overlaps) work(WORK_MS);
      MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    if (!overlaps) work(WORK_MS);
  }
  return MPI_Finalize();
}

/* Calls that would be slow, if they moved anything. */
static int broadcast_to_self(void) {
  static char data[8 << 20];
  for (int i = 0; i < 3000; ++i) MPI_Bcast(data, sizeof data, MPI_BYTE, 0, MPI_COMM_SELF);
  return MPI_Finalize();
}

int main(int argc, char** argv) {
  int rank = 0;
  int ranks = 0;
  if (argc > 2) keep_to_one_core();
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  if (argc < 2 || ranks > MOST_RANKS) MPI_Abort(MPI_COMM_WORLD, 2);
  if (strcmp(argv[1], "halo") == 0) return exchange_halos((rank + 1) % ranks);
  if (strncmp(argv[1], "large_", strlen("large_")) == 0) return transpose(argv[1] + strlen("large_"));
  if (strcmp(argv[1], "self") == 0) return broadcast_to_self();
  if (strcmp(argv[1], "none") == 0 || strcmp(argv[1], "balanced") == 0) {
    const long each = argv[1][0] == 'n' ? 5L * LATENESS_MS : LATENESS_MS / ranks;
    for (int round = 0; round < ROUNDS; ++round) work(each), MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
  }
  static const int sent[MOST_RANKS * COUNT];
  static int received[MOST_RANKS * COUNT];
  for (int round = 0; round < ROUNDS; ++round) {
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == ranks - 1) work(LATENESS_MS);
    if (strcmp(argv[1], "blocking") == 0) {
      MPI_Alltoall(sent, COUNT, MPI_INT, received, COUNT, MPI_INT, MPI_COMM_WORLD);
      continue;
    }
    MPI_Request request = MPI_REQUEST_NULL;
    const int has_messages = strcmp(argv[1], "messages") == 0;
    if (has_messages) {
      MPI_Irecv(received, MOST_RANKS * COUNT, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, &request);
    } else {
      MPI_Ialltoall(sent, COUNT, MPI_INT, received, COUNT, MPI_INT, MPI_COMM_WORLD, &request);
    }
    /* Less than the lateness, so that there is still a long wait: it is just not at once. */
    if (strcmp(argv[1], "at_once") != 0 && rank != ranks - 1) work(LATENESS_MS / 2);
    if (has_messages) MPI_Send(sent, COUNT, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  }
  return MPI_Finalize();
}
