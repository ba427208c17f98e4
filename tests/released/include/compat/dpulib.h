/* dpulib's calls, on Sidelane's DPU engine. docs/compat.md describes them. */
#ifndef SIDELANE_COMPAT_DPULIB_H
#define SIDELANE_COMPAT_DPULIB_H

/* NOLINTBEGIN(modernize-*): this header is C. Programs count on it for all of these. */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct DPUContext DPUContext;

#pragma GCC visibility push(default)

/* MPI_Init, and this process's place in MPI_COMM_WORLD. Returns an MPI error code. */
int init_mpi(int* argc, char*** argv, int* rank, int* size);
/* Collective. 0 if a broadcast works. */
int test_mpi(int rank);

/* Collective. NULL on all ranks or on none. `queue_depth` is the number of slots for calls in flight. */
DPUContext* DPU_Init(char* addr, char* port, int queue_depth);
/* Collective. Completes what is in flight and frees the context. 0, or 1 on error. */
int DPU_Exit(DPUContext* ctx);

/* Over MPI_COMM_WORLD. The index of a slot, or -1 with nothing sent. */
int DPU_MPI_Ialltoall(DPUContext* ctx, void* sendbuf, int sendcount, MPI_Datatype sendtype, void* recvbuf,
                      int recvcount, MPI_Datatype recvtype, int worldsize);
/* The positive number of the slot's latest call, or -1. */
int get_cookie(DPUContext* ctx, int index);

/* These three return the slot of a completed call, -1 if there is none yet, or -2 on error.
 * Poll and Longpoll tell of each call once, and Longpoll sleeps until there is one. Test frees the slot. */
int DPU_MPI_Poll(DPUContext* ctx);
int DPU_MPI_Longpoll(DPUContext* ctx);
int DPU_MPI_Test(DPUContext* ctx, int cookie);
/* Frees the slot. 0, or 1 on error or for an unknown cookie. */
int DPU_MPI_Wait(DPUContext* ctx, int cookie);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
