// Ranks that are stopped, absent or cut off, and long runs.
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <random>
#include <span>
#include <thread>

#include "mpi/harness.hpp"

namespace sidelane::test {
namespace {

using namespace std::chrono_literals;

bool is_stopped(const std::string& stat_file) {
  std::string line;
  std::getline(std::ifstream(stat_file), line);
  return line.find(") T ") != std::string::npos;
}

// Each rank stops itself after posting, and a child of its own lets it go on only once all the data is there.
MPI_TEST(stopped_ranks) {
  constexpr std::size_t count = 1 << 20;
  const std::vector<int> send(count * world.size, world.rank + 1);
  const std::span receive(static_cast<int*>(mmap(nullptr, 4 * send.size(), PROT_READ | PROT_WRITE,
                                                 MAP_SHARED | MAP_ANONYMOUS, -1, 0)),
                          send.size());
  const pid_t rank = getpid();
  const pid_t watcher = fork();
  if (watcher == 0) {
    alarm(150);
    while (!is_stopped("/proc/" + std::to_string(rank) + "/stat")) std::this_thread::sleep_for(1ms);
    const bool was_missing = std::atomic_ref(receive.back()).load() == 0;
    for (std::size_t i = 0; i < receive.size(); ++i) {
      while (std::atomic_ref(receive[i]).load() != static_cast<int>(i / count) + 1)
        std::this_thread::sleep_for(1ms);
    }
    kill(rank, SIGCONT);
    std::_Exit(was_missing || world.rank == world.size - 1 ? 0 : 1);
  }
  PMPI_Barrier(MPI_COMM_WORLD);
  if (world.rank == world.size - 1)
    std::this_thread::sleep_for(1s);  // so that the others are stopped by then
  MPI_Request request{};
  MPI_Ialltoall(send.data(), count, MPI_INT, receive.data(), count, MPI_INT, MPI_COMM_WORLD, &request);
  raise(SIGSTOP);
  int status = -1;
  CHECK(finish(request) == MPI_SUCCESS && waitpid(watcher, &status, 0) == watcher && status == 0);
}

MPI_TEST(never_posted) {
  MPI_Comm comm{};
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  MPI_Comm_set_name(comm, "rows");
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  check_sum(comm);
  std::vector<int> values(world.size);
  MPI_Request request{};
  if (world.rank != 1) {
    MPI_Ialltoall(MPI_IN_PLACE, 0, MPI_INT, values.data(), 1, MPI_INT, comm, &request);
    CHECK(finish(request) == MPI_ERR_OTHER);
  }
}

// The last rank's host drops all that it would send, and says nothing. Afterwards the link comes back for
// mpirun.
MPI_TEST(cut_link) {
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  const std::vector<int> send(std::size_t{1 << 20} * world.size, 1);
  std::vector<int> receive(send.size());
  const bool cuts = world.rank == world.size - 1;
  int result = MPI_SUCCESS;
  for (int round = 0; result == MPI_SUCCESS; ++round) {
    CHECK(round < 100);
    MPI_Request request{};
    MPI_Ialltoall(send.data(), 1 << 20, MPI_INT, receive.data(), 1 << 20, MPI_INT, MPI_COMM_WORLD, &request);
    if (round == 1 && cuts) CHECK(std::system("tc qdisc replace dev eth0 root pfifo limit 0") == 0);
    result = finish(request);
    CHECK(result != MPI_SUCCESS || all_equal(receive, 1));
  }
  std::fill(receive.begin(), receive.end(), -1);
  if (cuts) {
    std::this_thread::sleep_for(2s);  // the others must find out by themselves
    CHECK(std::system("tc qdisc del dev eth0 root") == 0);
  }
  PMPI_Barrier(MPI_COMM_WORLD);
  std::this_thread::sleep_for(500ms);
  CHECK(all_equal(receive, -1));
}

long bytes_sent(const std::string& device) {
  long bytes = 0;
  std::ifstream("/sys/class/net/" + device + "/statistics/tx_bytes") >> bytes;
  return bytes;
}

// The library's own messages take the emulated links too, although all hosts share one kernel.
MPI_TEST(library_uses_the_network) {
  std::vector<int> values(1 << 20, world.rank);
  const int peer = world.size - 1 - world.rank;
  PMPI_Sendrecv_replace(values.data(), 1 << 20, MPI_INT, peer, 0, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  PMPI_Barrier(MPI_COMM_WORLD);
  CHECK(all_equal(values, peer) && bytes_sent("eth0") > 4 << 20);
}

// Each of a host's two ranks sends 8 MiB to the other host.
MPI_TEST(two_devices) {
  const std::vector<int> send(std::size_t{1 << 20} * world.size, 1);
  std::vector<int> receive(send.size());
  MPI_Request request{};
  MPI_Ialltoall(send.data(), 1 << 20, MPI_INT, receive.data(), 1 << 20, MPI_INT, MPI_COMM_WORLD, &request);
  CHECK(finish(request) == MPI_SUCCESS && receive == send);
  PMPI_Barrier(MPI_COMM_WORLD);
  CHECK(bytes_sent("eth0") > 4 << 20 && bytes_sent("eth1") > 4 << 20);
}

MPI_TEST(one_gibibyte) {
  const int count = (1 << 28) / world.size;
  const std::vector<int> send(std::size_t{1} << 28, world.rank);
  std::vector<int> receive(send.size(), -1);
  MPI_Request request{};
  MPI_Ialltoall(send.data(), count, MPI_INT, receive.data(), count, MPI_INT, MPI_COMM_WORLD, &request);
  CHECK(finish(request) == MPI_SUCCESS);
  for (int from = 0; from < world.size; ++from)
    CHECK(all_equal(std::span(receive).subspan(std::size_t{1} * from * count, count), from));
}

MPI_TEST(long_double_sum) {
  std::array<long double, 1> large{1 + 0x1p-62L * world.rank};
  MPI_Request request{};
  MPI_Iallreduce(MPI_IN_PLACE, large.data(), 1, MPI_LONG_DOUBLE, MPI_MAX, MPI_COMM_WORLD, &request);
  CHECK(finish(request) == MPI_SUCCESS && large[0] == 1 + 0x1p-62L * (world.size - 1));
  check_sum(MPI_COMM_WORLD, 100000);
}

// Resident KiB, and open descriptors.
std::array<long, 2> footprint() {
  long pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return {pages * (getpagesize() / 1024),
          std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {})};
}

// Posts one of four collectives, and returns the value that all of its result must have.
int post_any(std::mt19937& random, MPI_Comm comm, const World& world, std::vector<int>& values,
             MPI_Request& request, bool is_large) {
  const int count = 1 + static_cast<int>(random() % (is_large || random() % 50 == 0 ? 50000 : 2000));
  const int value = static_cast<int>(random() % 1000);
  const auto kind = random() % 4;
  values.assign(kind == 0 ? std::size_t{1} * count * world.size : count,
                kind == 1 && world.rank > 0 ? -1 : value);
  if (kind == 0) MPI_Ialltoall(MPI_IN_PLACE, 0, MPI_INT, values.data(), count, MPI_INT, comm, &request);
  if (kind == 1) MPI_Ibcast(values.data(), count, MPI_INT, 0, comm, &request);
  if (kind == 2) MPI_Iallreduce(MPI_IN_PLACE, values.data(), count, MPI_INT, MPI_SUM, comm, &request);
  if (kind == 3) MPI_Iscan(MPI_IN_PLACE, values.data(), count, MPI_INT, MPI_SUM, comm, &request);
  return value * std::array{1, 1, world.size, world.rank + 1}.at(kind);
}

// soak OPERATIONS SEED [COMMAND]. After the first quarter, the rank must not grow. Rank 0 runs the command
// then, and after each further quarter.
MPI_TEST(soak) {
  constexpr int batch = 10;
  const long batches = std::stol(world.arguments[2]) / batch;
  std::mt19937 random(std::stoi(world.arguments[3]));
  std::array<std::vector<int>, batch> values;
  std::array<long, 2> early{};
  // The engine's pools become resident as they are first used, so a heavier load than any later comes first.
  const long warm_up = world.arguments[4] != nullptr ? 60 : 0;
  for (long done = -warm_up; done < batches; ++done) {
    MPI_Comm comm = MPI_COMM_WORLD;
    if (done % 20 == 0) MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    std::array<MPI_Request, batch> requests{};
    std::array<int, batch> expected{};
    for (int i = 0; i < batch; ++i)
      expected.at(i) = post_any(random, comm, world, values.at(i), requests.at(i), done < 0);
    CHECK(MPI_Waitall(batch, requests.data(), MPI_STATUSES_IGNORE) == MPI_SUCCESS);
    for (int i = 0; i < batch; ++i) CHECK(all_equal(values.at(i), expected.at(i)));
    if (comm != MPI_COMM_WORLD) MPI_Comm_free(&comm);
    const bool ends_quarter = done >= 0 && 4 * (done + 1) / batches > 4 * done / batches;
    if (ends_quarter && world.rank == 0 && world.arguments[4] != nullptr)
      CHECK(std::system(world.arguments[4]) == 0);
    if (done == batches / 4) early = footprint();
  }
  const auto late = footprint();
  if (world.rank == 0)
    std::printf("rank 0: %ld KiB and %ld descriptors, then %ld and %ld\n", early[0], early[1], late[0],
                late[1]);
  CHECK(late[0] < early[0] + 8192 && late[1] <= early[1]);
}

}  // namespace
}  // namespace sidelane::test
