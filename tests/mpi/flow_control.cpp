// Ranks that are out of step for a long time.
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>
#include <thread>

#include "mpi/harness.hpp"

namespace sidelane::test {
namespace {

using namespace std::chrono_literals;

long peak_resident_kib() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss;
}

// The root has 100 MB to send, in messages that would each go eagerly.
MPI_TEST(late_receiver) {
  const long before = peak_resident_kib();
  std::vector<int> values(10000);
  if (world.rank > 0) std::this_thread::sleep_for(1s);
  for (int round = 0; round < 2500; ++round) {
    values.front() = values.back() = world.rank == 0 ? round : -1;
    MPI_Request request{};
    MPI_Ibcast(values.data(), static_cast<int>(values.size()), MPI_INT, 0, MPI_COMM_WORLD, &request);
    CHECK(finish(request) == MPI_SUCCESS && values.front() == round && values.back() == round);
  }
  CHECK(peak_resident_kib() - before < 32 * 1024);
}

// As when a scheduler suspends the job for 5 s, after one rank has posted and before the other has.
MPI_TEST(suspended_job) {
  std::vector<int> values(10000, 1);
  MPI_Request request = MPI_REQUEST_NULL;
  const auto post = [&] {
    MPI_Iallreduce(MPI_IN_PLACE, values.data(), 10000, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
  };
  const pid_t rank = getpid();
  PMPI_Barrier(MPI_COMM_WORLD);
  if (fork() == 0) {
    std::this_thread::sleep_for(5s);
    std::_Exit(kill(rank, SIGCONT));
  }
  if (world.rank == 0) post();
  std::this_thread::sleep_for(300ms);
  raise(SIGSTOP);
  std::this_thread::sleep_for(500ms);
  if (world.rank != 0) post();
  CHECK(finish(request) == MPI_SUCCESS && all_equal(values, world.size));
}

}  // namespace
}  // namespace sidelane::test
