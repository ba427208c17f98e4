// Counts the whole process's uses of operator new. The MPI libraries are C, so those are Sidelane's.
#include <array>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <thread>

#include "mpi/harness.hpp"

namespace {
std::atomic<long> allocations = 0;
}

[[gnu::visibility("default"), gnu::noinline]] void* operator new(std::size_t bytes) {
  ++allocations;
  if (void* memory = std::malloc(std::max<std::size_t>(bytes, 1))) return memory;
  throw std::bad_alloc();
}
[[gnu::visibility("default"), gnu::noinline]] void operator delete(void* memory) noexcept {
  std::free(memory);
}
[[gnu::visibility("default"), gnu::noinline]] void operator delete(void* memory,
                                                                   std::size_t /*bytes*/) noexcept {
  std::free(memory);
}

namespace sidelane::test {
namespace {

MPI_TEST(repeated_calls_allocate_nothing) {
  std::vector<int> send(1 << 19, 1);
  std::vector<int> receive(send.size());
  const auto allocations_in = [&](int rounds, int late_rank) {
    const long before = allocations;
    for (int round = 0; round < rounds; ++round) {
      for (const int count : {2, 1 << 10, 1 << 18}) {
        std::array<MPI_Request, 2> requests{};
        PMPI_Barrier(MPI_COMM_WORLD);
        if (world.rank == late_rank) std::this_thread::sleep_for(std::chrono::milliseconds(5));
        MPI_Ialltoall(send.data(), count, MPI_INT, receive.data(), count, MPI_INT, MPI_COMM_WORLD,
                      requests.data());
        finish(requests[0]);
        MPI_Iallreduce(send.data(), receive.data(), count, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &requests[1]);
        finish(requests[1]);
      }
    }
    return allocations - before;
  };
  CHECK(allocations_in(2, 0) + allocations_in(2, 1) > 0);
  // A pool still grows the first time that messages meet in some new order, but not call after call.
  long fewest = allocations_in(20, -1);
  for (int attempt = 0; attempt < 5; ++attempt) fewest = std::min(fewest, allocations_in(20, -1));
  CHECK_THAT(fewest == 0, std::to_string(fewest) + " allocations");
}

}  // namespace
}  // namespace sidelane::test
