// Counts the layer's calls of malloc. It has an operator new of its own, which no program can replace.
#include <malloc.h>

#include <array>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <fstream>
#include <thread>

#include "mpi/harness.hpp"

namespace {
std::atomic<long> allocations = 0;
std::atomic<std::uintptr_t> layer_begin = 0;
std::atomic<std::uintptr_t> layer_end = 0;
}  // namespace

extern "C" void* __libc_malloc(
    std::size_t bytes);  // NOLINT(bugprone-reserved-identifier, readability-identifier-naming)

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" [[gnu::visibility("default"), gnu::noinline]] void* malloc(std::size_t bytes) noexcept {
  const auto caller = reinterpret_cast<std::uintptr_t>(__builtin_return_address(0));
  if (caller >= layer_begin && caller < layer_end) ++allocations;
  return __libc_malloc(bytes);
}

namespace sidelane::test {
namespace {

void find_layer() {
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    if (line.find("r-xp") == std::string::npos || line.find("/libsidelane-") == std::string::npos) continue;
    layer_begin = std::stoul(line, nullptr, 16);
    layer_end = std::stoul(line.substr(line.find('-') + 1), nullptr, 16);
  }
}

MPI_TEST(repeated_calls_allocate_nothing) {
  find_layer();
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
  // With a late rank, the other one sleeps and is woken.
  for (const int late_rank : {-1, 0}) {
    long fewest = allocations_in(20, late_rank);
    for (int attempt = 0; attempt < 5; ++attempt) fewest = std::min(fewest, allocations_in(20, late_rank));
    CHECK_THAT(fewest == 0, std::to_string(fewest) + " allocations");
  }
}

}  // namespace
}  // namespace sidelane::test
