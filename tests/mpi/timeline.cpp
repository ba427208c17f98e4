// A program whose events have a known order, for tests/trace.
#include <atomic>
#include <chrono>
#include <thread>

#include "mpi/harness.hpp"

namespace sidelane::test {
namespace {

// Two ranks make two all-to-alls. In each, one rank has returned from its post before the other posts: first
// rank 0, then rank 1. Both wait only when the data is there.
MPI_TEST(timeline) {
  constexpr int count = 1 << 20;
  const int peer = 1 - world.rank;
  const std::vector<int> send(std::size_t{2} * count, 1);
  for (const int first : {0, 1}) {
    std::vector<int> receive(send.size());
    MPI_Request request{};
    if (world.rank != first) PMPI_Recv(nullptr, 0, MPI_INT, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Ialltoall(send.data(), count, MPI_INT, receive.data(), count, MPI_INT, MPI_COMM_WORLD, &request);
    if (world.rank == first) PMPI_Send(nullptr, 0, MPI_INT, peer, 0, MPI_COMM_WORLD);
    for (int& value : receive) {
      while (std::atomic_ref(value).load() != 1) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    CHECK(finish(request) == MPI_SUCCESS);
  }
}

}  // namespace
}  // namespace sidelane::test
