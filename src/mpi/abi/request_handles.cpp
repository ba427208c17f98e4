#include "mpi/abi/request_handles.hpp"

#include <atomic>

namespace sidelane::mpi {

#if defined(OPEN_MPI) || defined(SIDELANE_STANDARD_ABI)

// It must be a real object, which can be converted to an integer and back. It is complete from the
// start: Open MPI 5's Fortran bindings take any other for one of their collective requests, and write past
// its end.
MPI_Request new_handle() {
  MPI_Request handle{};
  const auto query = [](void*, MPI_Status*) {
    core::say(
        "a request of an offloaded collective went straight to the MPI library; set "
        "SIDELANE_OFFLOAD=off");
    return LIBRARY(MPI_Abort)(MPI_COMM_WORLD, 1);
  };
  const auto free = [](void*) { return MPI_SUCCESS; };
  const auto cancel = [](void*, int) { return MPI_SUCCESS; };
  check(LIBRARY(MPI_Grequest_start)(query, free, cancel, nullptr, &handle), "make a request");
  LIBRARY(MPI_Grequest_complete)(handle);
  return handle;
}

void free_handle(MPI_Request handle) { LIBRARY(MPI_Request_free)(&handle); }

#else

// MPICH's handles are integers, and its own requests run out. Those just above MPI_REQUEST_NULL are marked as
// invalid in its ABI, so it never hands them out.
MPI_Request new_handle() {
  static std::atomic<int> made = 0;
  const int number = ++made;
  if (number >= 1 << 26) throw std::bad_alloc();
  return MPI_REQUEST_NULL + number;
}

void free_handle(MPI_Request /*handle*/) {}

#endif

}  // namespace sidelane::mpi
