// An MPI library whose rank 1 comes late to the last part of MPI_Finalize, after Sidelane has stopped.
#pragma GCC visibility push(default)
#include <mpi.h>
#pragma GCC visibility pop

#include <dlfcn.h>

#include <chrono>
#include <cstdio>
#include <thread>
#include <utility>

namespace {

int be_late(MPI_Comm, int, void*, void*) {
  std::this_thread::sleep_for(std::chrono::seconds(1));
  std::puts("rank 1 was late");
  return MPI_SUCCESS;
}

}  // namespace

// MPICH deletes the world's oldest attribute last, so ours goes in before Sidelane's.
int PMPI_Comm_set_attr(MPI_Comm comm, int key, void* value) {
  const auto next = reinterpret_cast<decltype(&PMPI_Comm_set_attr)>(dlsym(RTLD_NEXT, "PMPI_Comm_set_attr"));
  static bool is_first = true;
  int rank = 0;
  PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (std::exchange(is_first, false) && rank == 1) {
    int own_key = 0;
    PMPI_Comm_create_keyval(nullptr, be_late, &own_key, nullptr);
    next(MPI_COMM_WORLD, own_key, nullptr);
  }
  return next(comm, key, value);
}
