/* The calls of NVIDIA DOCA's DPA all-to-all sample, on Sidelane's engine. docs/compat.md describes them. */
#ifndef SIDELANE_COMPAT_DPA_ALL_TO_ALL_CORE_H
#define SIDELANE_COMPAT_DPA_ALL_TO_ALL_CORE_H

/* NOLINTBEGIN(modernize-*, readability-identifier-naming): this header is C. */
#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Those of DOCA's codes that these calls return, with DOCA's values. */
typedef enum doca_error {
  DOCA_SUCCESS = 0,
  DOCA_ERROR_NOT_SUPPORTED = 4,
  DOCA_ERROR_INVALID_VALUE = 6,
  DOCA_ERROR_NO_MEMORY = 7,
  DOCA_ERROR_INITIALIZATION = 8,
  DOCA_ERROR_TIME_OUT = 9,
  DOCA_ERROR_NOT_FOUND = 16,
  DOCA_ERROR_IO_FAILED = 17,
  DOCA_ERROR_UNEXPECTED = 22
} doca_error_t;

#define MAX_DEVICES 2
#define MAX_USER_IB_DEVICE_NAME_LEN 256
#define MAX_IB_DEVICE_NAME_LEN (MAX_USER_IB_DEVICE_NAME_LEN + 1)
/* Both mean "not given", as does an empty name. */
#define IB_DEVICE_DEFAULT_NAME "NOT_SET"
#define MESSAGE_SIZE_DEFAULT_LEN (-1)

/* The options of `sidelane alltoall`. */
struct a2a_config {
  int msgsize;
  char pf_device1_name[MAX_IB_DEVICE_NAME_LEN];
  char rdma_device1_name[MAX_IB_DEVICE_NAME_LEN];
  char pf_device2_name[MAX_IB_DEVICE_NAME_LEN];
  char rdma_device2_name[MAX_IB_DEVICE_NAME_LEN];
};

/* Set `resources` to NULL before the first call. */
struct dpa_a2a_request {
  struct a2a_resources* resources;
};

#pragma GCC visibility push(default)

/* As MPI_Alltoall and MPI_Ialltoall. The first call on a communicator starts its engine, and so blocks. */
doca_error_t dpa_alltoall(void* sendbuf, int sendcount, MPI_Datatype sendtype, void* recvbuf, int recvcount,
                          MPI_Datatype recvtype, MPI_Comm comm);
doca_error_t dpa_ialltoall(void* sendbuf, int sendcount, MPI_Datatype sendtype, void* recvbuf, int recvcount,
                           MPI_Datatype recvtype, MPI_Comm comm, struct dpa_a2a_request* req);
/* Completes every call that was made with the request, which may then be used again. */
doca_error_t dpa_a2a_req_wait(struct dpa_a2a_request* req);
/* The same, and then frees `resources` and sets it to NULL. */
doca_error_t dpa_a2a_req_finalize(struct dpa_a2a_request* req);

/* Runs what `sidelane alltoall` runs. All ranks call it, after MPI_Init. The arguments are not looked at. */
doca_error_t dpa_a2a(int argc, char** argv, struct a2a_config* cfg);
/* Whether this host has the device, or the name is IB_DEVICE_DEFAULT_NAME. They need no MPI_Init. */
bool dpa_device_exists_check(const char* device_name);
bool rdma_device_exists_check(const char* device_name);

const char* doca_error_get_descr(doca_error_t error);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, readability-identifier-naming) */

#endif
