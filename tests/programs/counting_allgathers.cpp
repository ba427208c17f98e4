// An MPI library that says how many blocking allgathers it has run.
#pragma GCC visibility push(default)
#include <mpi.h>
#pragma GCC visibility pop

#include <dlfcn.h>

#include <cstdio>

namespace {

int allgathers = 0;

[[gnu::destructor]] void report() {
  if (allgathers > 0) std::printf("ran %d allgathers\n", allgathers);
}

}  // namespace

int PMPI_Allgather(const void* in, int in_count, MPI_Datatype in_type, void* out, int out_count,
                   MPI_Datatype out_type, MPI_Comm comm) {
  ++allgathers;
  return reinterpret_cast<decltype(&PMPI_Allgather)>(dlsym(RTLD_NEXT, "PMPI_Allgather"))(
      in, in_count, in_type, out, out_count, out_type, comm);
}
