/* A program on the calls of DOCA's DPA sample, for 3 ranks. */
#include "dpa_all_to_all_core.h"
#include "expect.h"

static int rank, ranks;
static struct Buffers first, second;

static doca_error_t post(struct Buffers* buffers, int round, MPI_Comm comm, struct dpa_a2a_request* request) {
  int own_rank = 0;
  MPI_Comm_rank(comm, &own_rank);
  fill(buffers, round, own_rank);
  return dpa_ialltoall(buffers->sent, COUNT, MPI_INT, buffers->received, COUNT, MPI_INT, comm, request);
}

static void blocking(void) {
  MPI_Datatype type = every_other_int();
  fill(&first, 0, rank);
  EXPECT(dpa_alltoall(first.sent, COUNT, MPI_INT, first.received, COUNT, type, MPI_COMM_WORLD) ==
         DOCA_SUCCESS);
  EXPECT(has_arrived(&first, 0, rank, ranks, 2));
  MPI_Type_free(&type);
}

static void reused_request(void) {
  struct dpa_a2a_request request = {.resources = NULL};
  EXPECT(post(&first, 1, MPI_COMM_WORLD, &request) == DOCA_SUCCESS && request.resources != NULL);
  const struct a2a_resources* resources = request.resources;
  EXPECT(dpa_a2a_req_wait(&request) == DOCA_SUCCESS && has_arrived(&first, 1, rank, ranks, 1));
  EXPECT(post(&second, 2, MPI_COMM_WORLD, &request) == DOCA_SUCCESS);
  EXPECT(post(&first, 3, MPI_COMM_WORLD, &request) == DOCA_SUCCESS && request.resources == resources);
  EXPECT(dpa_a2a_req_finalize(&request) == DOCA_SUCCESS && request.resources == NULL);
  EXPECT(has_arrived(&second, 2, rank, ranks, 1) && has_arrived(&first, 3, rank, ranks, 1));
}

static void nothing_to_do(void) {
  struct dpa_a2a_request request = {.resources = NULL};
  EXPECT(dpa_alltoall(NULL, 1, MPI_INT, NULL, 1, MPI_INT, MPI_COMM_NULL) == DOCA_SUCCESS);
  EXPECT(dpa_ialltoall(NULL, 1, MPI_INT, NULL, 1, MPI_INT, MPI_COMM_NULL, &request) == DOCA_SUCCESS);
  EXPECT(dpa_ialltoall(first.sent, -1, MPI_INT, first.received, 1, MPI_INT, MPI_COMM_WORLD, &request) ==
         DOCA_ERROR_INVALID_VALUE);
  EXPECT(post(&first, 0, MPI_COMM_WORLD, NULL) == DOCA_ERROR_INVALID_VALUE);
  EXPECT(dpa_a2a_req_wait(&request) == DOCA_ERROR_UNEXPECTED &&
         dpa_a2a_req_finalize(&request) == DOCA_SUCCESS);
  EXPECT(dpa_a2a_req_wait(NULL) == DOCA_ERROR_INVALID_VALUE && *doca_error_get_descr(DOCA_ERROR_UNEXPECTED));
}

/* Ranks 2 and 1, in that order, have an engine without rank 0, and free it with a call in flight. */
static void other_communicators(void) {
  struct dpa_a2a_request request = {.resources = NULL};
  MPI_Comm part = MPI_COMM_NULL;
  MPI_Comm inter = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, rank == 0, -rank, &part);
  MPI_Intercomm_create(part, 0, MPI_COMM_WORLD, rank == 0 ? 2 : 0, 0, &inter);
  EXPECT(post(&first, 4, inter, &request) == DOCA_ERROR_NOT_SUPPORTED);
  MPI_Comm_free(&inter);
  if (rank != 0) EXPECT(post(&first, 4, part, &request) == DOCA_SUCCESS);
  MPI_Comm_free(&part);
  if (rank == 0) EXPECT(post(&first, 4, MPI_COMM_SELF, &request) == DOCA_SUCCESS);
  EXPECT(dpa_a2a_req_finalize(&request) == DOCA_SUCCESS);
  EXPECT(rank == 0 ? has_arrived(&first, 4, 0, 1, 1) : has_arrived(&first, 4, 2 - rank, 2, 1));
}

int main(int argc, char** argv) {
  EXPECT(dpa_alltoall(first.sent, 1, MPI_INT, first.received, 1, MPI_INT, MPI_COMM_WORLD) != DOCA_SUCCESS);
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  EXPECT(ranks == 3);
  blocking();
  if (rank == 1) nothing_to_do();
  reused_request();
  other_communicators();
  return MPI_Finalize();
}
