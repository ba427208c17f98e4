// An MPI library whose blocking allreduce of 40,000 floats is slightly wrong, for SIDELANE_VERIFY to find,
// and likewise its exscan of 3 elements, for `sidelane check`.
#pragma GCC visibility push(default)
#include <mpi.h>
#pragma GCC visibility pop

#include <dlfcn.h>

int PMPI_Allreduce(const void* in, void* out, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
  const int result = reinterpret_cast<decltype(&PMPI_Allreduce)>(dlsym(RTLD_NEXT, "PMPI_Allreduce"))(
      in, out, count, type, op, comm);
  if (count == 40000) static_cast<float*>(out)[17] += 4096;
  return result;
}

int PMPI_Exscan(const void* in, void* out, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
  const int result = reinterpret_cast<decltype(&PMPI_Exscan)>(dlsym(RTLD_NEXT, "PMPI_Exscan"))(
      in, out, count, type, op, comm);
  if (count == 3) ++*static_cast<char*>(out);
  return result;
}
