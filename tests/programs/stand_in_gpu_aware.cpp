// Stands in for device memory, and for an MPI library that can reach it. That memory faults on
// any access, except within MPI_Pack, MPI_Unpack and stand_in_copy.
#pragma GCC visibility push(default)
#include <mpi.h>
#pragma GCC visibility pop

#include <dlfcn.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

namespace {

std::vector<std::span<std::byte>> allocations;

struct Access {
  Access() { protect(PROT_READ | PROT_WRITE); }
  Access(const Access&) = delete;
  ~Access() { protect(PROT_NONE); }
  static void protect(int rights) {
    for (const auto memory : allocations) mprotect(memory.data(), memory.size(), rights);
  }
};

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

void* stand_in_allocate(std::size_t bytes) {
  return allocations
      .emplace_back(
          static_cast<std::byte*>(mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)), bytes)
      .data();
}

void stand_in_copy(void* to, const void* from, std::size_t bytes) {
  const Access access;
  std::memcpy(to, from, bytes);
}

bool stand_in_owns(std::uintptr_t address) {
  return std::any_of(allocations.begin(), allocations.end(), [&](auto memory) {
    return address - reinterpret_cast<std::uintptr_t>(memory.data()) < memory.size();
  });
}

// NOLINTBEGIN(*-identifier-naming)
int MPIX_Query_cuda_support() { return 1; }
int MPIX_Query_hip_support() { return 1; }
int MPIX_Query_ze_support() { return 1; }
// NOLINTEND(*-identifier-naming)

int PMPI_Pack(const void* in, int count, MPI_Datatype type, void* out, int size, int* position,
              MPI_Comm comm) {
  const Access access;
  return reinterpret_cast<decltype(&PMPI_Pack)>(dlsym(RTLD_NEXT, "PMPI_Pack"))(in, count, type, out, size,
                                                                               position, comm);
}

int PMPI_Unpack(const void* in, int size, int* position, void* out, int count, MPI_Datatype type,
                MPI_Comm comm) {
  const Access access;
  return reinterpret_cast<decltype(&PMPI_Unpack)>(dlsym(RTLD_NEXT, "PMPI_Unpack"))(in, size, position, out,
                                                                                   count, type, comm);
}

}  // extern "C"
#pragma GCC visibility pop
