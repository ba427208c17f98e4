/* A main program in the manner of DOCA's DPA sample: dpa_main MSGSIZE PF_DEVICE RDMA_DEVICE, with - for none.
 * Given only "late", rank 1 posts too late for SIDELANE_TIMEOUT. It prints each rank's result. */
#include <stdio.h>
#include <stdlib.h>

#include "dpa_all_to_all_core.h"
#include "expect.h"

static void set_name(char* name, const char* argument) {
  snprintf(name, MAX_IB_DEVICE_NAME_LEN, "%s",
           strcmp(argument, "-") == 0 ? IB_DEVICE_DEFAULT_NAME : argument);
}

static doca_error_t be_late(int rank) {
  int sent[2] = {0};
  int received[2];
  EXPECT(dpa_alltoall(sent, 1, MPI_INT, received, 1, MPI_INT, MPI_COMM_WORLD) == DOCA_SUCCESS);
  if (rank == 1) MPI_Barrier(MPI_COMM_WORLD);
  struct dpa_a2a_request request = {.resources = NULL};
  EXPECT(dpa_ialltoall(sent, 1, MPI_INT, received, 1, MPI_INT, MPI_COMM_WORLD, &request) == DOCA_SUCCESS);
  const doca_error_t result = dpa_a2a_req_finalize(&request);
  if (rank == 0) {
    EXPECT(dpa_alltoall(sent, 1, MPI_INT, received, 1, MPI_INT, MPI_COMM_WORLD) == DOCA_ERROR_TIME_OUT);
    MPI_Barrier(MPI_COMM_WORLD);
  }
  return result;
}

int main(int argc, char** argv) {
  EXPECT(dpa_device_exists_check("lo") && rdma_device_exists_check("lo"));
  EXPECT(dpa_device_exists_check(IB_DEVICE_DEFAULT_NAME) && rdma_device_exists_check(IB_DEVICE_DEFAULT_NAME));
  EXPECT(!dpa_device_exists_check("nonesuch") && !rdma_device_exists_check("l"));
  MPI_Init(&argc, &argv);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  struct a2a_config config = {0};
  if (argc == 4) {
    config.msgsize = strcmp(argv[1], "-") == 0 ? MESSAGE_SIZE_DEFAULT_LEN : (int)strtol(argv[1], NULL, 10);
    set_name(config.pf_device1_name, argv[2]);
    set_name(config.pf_device2_name, "-");
    set_name(config.rdma_device1_name, "-");
    set_name(config.rdma_device2_name, argv[3]);
  }
  const doca_error_t result = argc == 4 ? dpa_a2a(argc, argv, &config) : be_late(rank);
  printf("result of %d: %d, %s\n", rank, result, doca_error_get_descr(result));
  return MPI_Finalize();
}
