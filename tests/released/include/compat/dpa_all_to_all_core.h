/* The calls of NVIDIA DOCA's DPA all-to-all sample, on Sidelane's engine. docs/compat.md describes them. */
#ifndef SIDELANE_COMPAT_DPA_ALL_TO_ALL_CORE_H
#define SIDELANE_COMPAT_DPA_ALL_TO_ALL_CORE_H

/* NOLINTBEGIN(modernize-*, readability-identifier-naming): this header is C. */
#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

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
  DOCA_ERROR_IO_FAILED = 17,
  DOCA_ERROR_UNEXPECTED = 22
} doca_error_t;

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

const char* doca_error_get_descr(doca_error_t error);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, readability-identifier-naming) */

#endif
