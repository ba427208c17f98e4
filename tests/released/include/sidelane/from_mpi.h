/* Creates a context from an MPI communicator. Header only, since libsidelane links no MPI library. */
#ifndef SIDELANE_FROM_MPI_H
#define SIDELANE_FROM_MPI_H

#include <mpi.h>
#include <sidelane/sidelane.h>

static inline int sidelane_allgather_by_mpi(const void* mine, void* all, size_t bytes, void* comm) {
  return PMPI_Allgather(mine, (int)bytes, MPI_BYTE, all, (int)bytes, MPI_BYTE, *(MPI_Comm*)comm);
}

/* Collective over `comm`, which is not used afterwards. */
static inline sidelane_status sidelane_context_from_mpi(MPI_Comm comm, sidelane_context** context) {
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(comm, &rank);
  MPI_Comm_size(comm, &size);
  return sidelane_context_create(rank, size, sidelane_allgather_by_mpi, &comm, context);
}

#endif
