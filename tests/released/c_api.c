/* Calls every released function of the C API, and uses every field of its structures. For 2 ranks. */
#include <sidelane/from_mpi.h>
#include <string.h>

#include "../product/expect.h"

static int rank;

static sidelane_buffer ints(const int32_t* data, int64_t count) {
  return (sidelane_buffer){.data = data, .count = count, .type = SIDELANE_INT32};
}

static void blocking(sidelane_team* world) {
  const int32_t mine = 5 + rank;
  int32_t product = 0;
  const sidelane_call call = {SIDELANE_REDUCE, ints(&mine, 1), ints(&product, 1), 0, 1, SIDELANE_PROD};
  EXPECT(sidelane_run(world, &call) == SIDELANE_OK && product == (rank == 1 ? 30 : 0));
  const sidelane_call bad = {.collective = SIDELANE_BCAST, .receive = ints(&product, 1), .root = 2};
  EXPECT(sidelane_run(world, &bad) == SIDELANE_INVALID_ARGUMENT && strstr(sidelane_last_error(), "root"));
}

static void blocks(sidelane_context* context, sidelane_team* world) {
  void* memory = NULL;
  EXPECT(sidelane_memory_allocate(context, 5 * sizeof(int32_t), &memory) == SIDELANE_OK);
  const int32_t sent[] = {10 * rank + 1, 10 * rank + 2, 10 * rank + 3, 10 * rank + 4};
  const sidelane_block from[] = {{0, 2, SIDELANE_INT32}, {2, 2, SIDELANE_INT32}};
  const sidelane_block to[] = {{3, 2, SIDELANE_INT32}, {0, 2, SIDELANE_INT32}};
  const sidelane_call call = {.collective = SIDELANE_ALLTOALLW,
                              .send = {sent, 4, SIDELANE_INT32, from, 2},
                              .receive = {memory, 5, SIDELANE_INT32, to, 2}};
  const int32_t expected[] = {11 + 2 * rank, 12 + 2 * rank, 0, 1 + 2 * rank, 2 + 2 * rank};
  sidelane_request* requests[] = {NULL, NULL};
  EXPECT(sidelane_post(world, &call, NULL, &requests[1]) == SIDELANE_OK);
  EXPECT(sidelane_wait_block(requests[1], 1, SIDELANE_FOREVER) == SIDELANE_OK);
  EXPECT(memcmp(memory, expected, 2 * sizeof(int32_t)) == 0);
  size_t index = 0;
  EXPECT(sidelane_wait_any(requests, 2, SIDELANE_FOREVER, &index) == SIDELANE_OK && index == 1);
  EXPECT(memcmp(memory, expected, sizeof expected) == 0);
  sidelane_request_free(requests[1]);
  sidelane_memory_free(memory);
}

static void persistent(sidelane_context* context, sidelane_team* world) {
  int32_t sum = 0;
  const sidelane_call call = {.collective = SIDELANE_ALLREDUCE, .receive = ints(&sum, 1), .in_place = 1};
  sidelane_request* filled = NULL;
  sidelane_request* summed = NULL;
  EXPECT(sidelane_event_create(context, &filled) == SIDELANE_OK);
  EXPECT(sidelane_prepare(world, &call, &summed) == SIDELANE_OK);
  EXPECT(sidelane_start(summed, filled) == SIDELANE_OK && sidelane_wait(summed, 1000) == SIDELANE_PENDING);
  sum = 3 + rank;
  EXPECT(sidelane_event_signal(filled) == SIDELANE_OK);
  EXPECT(sidelane_wait(summed, SIDELANE_FOREVER) == SIDELANE_OK && sum == 7);
  EXPECT(sidelane_start(summed, NULL) == SIDELANE_OK);
  EXPECT(sidelane_wait(summed, SIDELANE_FOREVER) == SIDELANE_OK && sum == 14);
  sidelane_request_free(summed);
  sidelane_request_free(filled);
}

static void teams(sidelane_team* world) {
  sidelane_team* reversed = NULL;
  sidelane_team* graph = NULL;
  EXPECT(sidelane_team_split(world, 0, -rank, &reversed) == SIDELANE_OK);
  EXPECT(sidelane_team_size(reversed) == 2 && sidelane_team_rank(reversed) == 1 - rank);
  EXPECT(sidelane_team_with_neighbors(reversed, &rank, 1, &rank, 1, &graph) == SIDELANE_OK);
  int32_t other = -1;
  const sidelane_call call = {SIDELANE_NEIGHBOR_ALLGATHER, ints(&rank, 1), ints(&other, 1)};
  EXPECT(sidelane_run(graph, &call) == SIDELANE_OK && other == 1 - rank);
  sidelane_team_free(graph);
  sidelane_team_free(reversed);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  sidelane_context* context = NULL;
  EXPECT(sidelane_context_from_mpi(MPI_COMM_WORLD, &context) == SIDELANE_OK);
  sidelane_team* world = sidelane_context_world(context);
  blocking(world);
  blocks(context, world);
  persistent(context, world);
  teams(world);
  sidelane_context_free(context);
  return MPI_Finalize();
}
