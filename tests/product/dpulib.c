/* A dpulib program: dpulib PORT [absent|forgetful] */
#include "dpulib.h"

#include "get_ip.h"

/* Before anything else is included: dpulib.h must bring the usual headers. */
static uint64_t uses_the_usual_headers(void) { return sysconf(_SC_PAGESIZE) + time(NULL) + strlen("x"); }

#include "expect.h"

enum { DEPTH = 3 };

static int rank, ranks;
static struct Buffers buffers[DEPTH];
static DPUContext* ctx;

static int post(int round) {
  struct Buffers* own = &buffers[round % DEPTH];
  fill(own, round, rank);
  return DPU_MPI_Ialltoall(ctx, own->sent, COUNT, MPI_INT, own->received, COUNT, MPI_INT, ranks);
}

static int is_right(int round) { return has_arrived(&buffers[round % DEPTH], round, rank, ranks, 1); }

static void addresses(void) {
  const char* own = find_addr("lo", -1);
  EXPECT(strcmp(find_addr("lo", 1), "127.0.0.101") == 0);
  EXPECT(strcmp(find_addr("lo", 0), "126.255.255.157") == 0);
  EXPECT(strcmp(offset_addr("lo", 256), "127.0.1.1") == 0);
  EXPECT(strcmp(own, "127.0.0.1") == 0);
  EXPECT(!offset_addr("nonesuch", 1) && !offset_addr(NULL, 1) && !offset_addr("lo", INT32_MIN) &&
         !find_addr("lo", 7));
}

static void bad_arguments(void) {
  int* in = buffers[0].sent;
  int* out = buffers[0].received;
  EXPECT(DPU_MPI_Ialltoall(ctx, in, 1, MPI_INT, out, 1, MPI_INT, ranks + 1) == -1);
  EXPECT(DPU_MPI_Ialltoall(ctx, in, -1, MPI_INT, out, 1, MPI_INT, ranks) == -1);
  EXPECT(DPU_MPI_Ialltoall(ctx, in, 2, MPI_INT, out, 1, MPI_INT, ranks) == -1);
  EXPECT(DPU_MPI_Ialltoall(ctx, in, 1, MPI_INT, NULL, 1, MPI_INT, ranks) == -1);
  EXPECT(DPU_MPI_Ialltoall(ctx, in, 1, MPI_DATATYPE_NULL, out, 1, MPI_INT, ranks) == -1);
  EXPECT(DPU_MPI_Ialltoall(NULL, in, 1, MPI_INT, out, 1, MPI_INT, ranks) == -1);
  EXPECT(get_cookie(ctx, DEPTH) == -1 && get_cookie(ctx, -1) == -1);
  EXPECT(DPU_MPI_Wait(ctx, 12345) == 1 && DPU_MPI_Test(ctx, 12345) == -2);
  EXPECT(DPU_MPI_Poll(NULL) == -2 && DPU_Exit(NULL) == 1);
}

static void full_queue(void) {
  for (int round = 0; round < DEPTH; ++round) EXPECT(post(round) == round);
  int spare[2 * MOST_RANKS] = {0};
  EXPECT(DPU_MPI_Ialltoall(ctx, spare, 1, MPI_INT, spare + MOST_RANKS, 1, MPI_INT, ranks) == -1);
  int seen = 0;
  for (int i = 0; i < DEPTH; ++i) {
    const int slot = DPU_MPI_Longpoll(ctx);
    EXPECT(slot >= 0 && is_right(slot));
    seen |= 1 << slot;
  }
  EXPECT(seen == (1 << DEPTH) - 1 && DPU_MPI_Poll(ctx) == -1 && DPU_MPI_Longpoll(ctx) == -1);
  for (int slot = DEPTH - 1; slot >= 0; --slot) {
    const int cookie = get_cookie(ctx, slot);
    EXPECT(DPU_MPI_Test(ctx, cookie) == slot);
    EXPECT(DPU_MPI_Test(ctx, cookie) == -1 && DPU_MPI_Wait(ctx, cookie) == 1);
  }
}

static void late_peer(void) {
  int slot = rank == 0 ? post(3) : 0;
  if (rank == 0) EXPECT(DPU_MPI_Poll(ctx) == -1 && DPU_MPI_Test(ctx, get_cookie(ctx, slot)) == -1);
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank != 0) slot = post(3);
  int polled = -1;
  while (polled == -1) polled = DPU_MPI_Poll(ctx);
  EXPECT(polled == slot && is_right(3) && DPU_MPI_Wait(ctx, get_cookie(ctx, slot)) == 0);
}

static void derived_type(void) {
  MPI_Datatype type = every_other_int();
  fill(buffers, 4, rank);
  const int slot =
      DPU_MPI_Ialltoall(ctx, buffers->sent, COUNT, MPI_INT, buffers->received, COUNT, type, ranks);
  MPI_Type_free(&type);
  EXPECT(DPU_MPI_Wait(ctx, get_cookie(ctx, slot)) == 0 && has_arrived(buffers, 4, rank, ranks, 2));
}

static void disagreement(void) {
  const int count = rank + 1;
  const int slot =
      DPU_MPI_Ialltoall(ctx, buffers->sent, count, MPI_INT, buffers->received, count, MPI_INT, ranks);
  EXPECT(slot >= 0 && DPU_MPI_Longpoll(ctx) == -2 && DPU_MPI_Wait(ctx, get_cookie(ctx, slot)) == 1);
}

int main(int argc, char** argv) {
  const char* mode = argc > 2 ? argv[2] : "";
  EXPECT(uses_the_usual_headers() > 0 && DPU_Init("127.0.0.1", argv[1], DEPTH) == NULL);
  EXPECT(init_mpi(&argc, &argv, &rank, &ranks) == 0 && ranks <= MOST_RANKS && test_mpi(rank) == 0);
  ctx = DPU_Init(offset_addr("lo", 0), argv[1], DEPTH);
  if (strcmp(mode, "absent") == 0) {
    EXPECT(ctx == NULL);
    return MPI_Finalize();
  }
  EXPECT(ctx != NULL);
  if (strcmp(mode, "forgetful") == 0) {
    EXPECT(post(0) == 0);
    MPI_Finalize();
    EXPECT(is_right(0) && post(1) == -1);
    return DPU_Exit(ctx);
  }

  EXPECT(DPU_Init(rank == 1 ? NULL : "127.0.0.1", argv[1], DEPTH) == NULL);
  EXPECT(DPU_Init("127.0.0.1", argv[1], 0) == NULL && DPU_Init("127.0.0.1", "port", DEPTH) == NULL);
  addresses();
  if (rank == 0) bad_arguments(); /* on one rank, so that anything sent would put it out of step */
  full_queue();
  late_peer();
  derived_type();
  disagreement();
  EXPECT(post(5) >= 0 && DPU_Exit(ctx) == 0 && is_right(5));
  return MPI_Finalize();
}
