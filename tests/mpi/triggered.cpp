// Persistent collectives that a card runs.
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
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

int run_once(MPI_Request& request) {
  MPI_Start(&request);
  return finish(request);
}

// The main thread, and those that Sidelane has named.
std::vector<pid_t> threads_to_hold(pid_t process) {
  std::vector<pid_t> threads{process};
  for (const auto& task : std::filesystem::directory_iterator("/proc/" + std::to_string(process) + "/task")) {
    std::string name;
    std::ifstream(task.path() / "comm") >> name;
    if (name.starts_with("sidelane")) threads.push_back(std::stoi(task.path().filename()));
  }
  return threads;
}

// It is held while it waits, since anywhere else it may have a lock that the provider's thread needs.
void hold(pid_t thread) {
  if (ptrace(PTRACE_SEIZE, thread, 0, 0) != 0) std::_Exit(2);
  for (;; std::this_thread::sleep_for(1ms)) {
    ptrace(PTRACE_INTERRUPT, thread, 0, 0);
    waitpid(thread, nullptr, __WALL);
    long call = -1;
    std::ifstream("/proc/" + std::to_string(thread) + "/syscall") >> call;
    if (call == SYS_wait4 || call == SYS_ppoll) return;
    ptrace(PTRACE_CONT, thread, 0, 0);
  }
}

// In a child: holds the rank's threads until `is_complete`. It ends with 0 if that was false at first.
[[noreturn]] void hold_still(pid_t rank, const std::string& mark, const auto& is_complete) {
  alarm(100);
  const std::vector<pid_t> threads = threads_to_hold(rank);
  for (const pid_t thread : threads) hold(thread);
  const bool was_complete = is_complete();
  std::ofstream(mark).close();
  while (!is_complete()) std::this_thread::sleep_for(1ms);
  std::_Exit(was_complete || threads.size() < 2 ? 1 : 0);
}

// Rank 0 starts last, once the others are held, so all that they pass on is the provider's doing.
MPI_TEST(held_still) {
  constexpr int count = 5000;
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  const std::size_t size = std::size_t{count} * (world.size + 1);
  const std::span shared(
      static_cast<int*>(mmap(nullptr, 4 * size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0)),
      size);
  std::vector<int> own(count);
  std::array<MPI_Request, 2> requests{};
  std::array<MPI_Status, 2> statuses{};
  PERSISTENT(Bcast)(shared.data(), count, MPI_INT, 0, MPI_COMM_WORLD, MPI_INFO_NULL, requests.data());
  PERSISTENT(Allgather)
  (own.data(), count, MPI_INT, &shared[count], count, MPI_INT, MPI_COMM_WORLD, MPI_INFO_NULL, &requests[1]);
  for (MPI_Request& request : requests) CHECK(run_once(request) == MPI_SUCCESS);
  std::ranges::fill(own, 7);
  int job = getpid();
  PMPI_Bcast(&job, 1, MPI_INT, 0, MPI_COMM_WORLD);
  const auto mark = [&](int rank) { return "held." + std::to_string(job) + "." + std::to_string(rank); };
  const auto is_complete = [&] {
    return std::ranges::all_of(shared, [](int& value) { return std::atomic_ref(value).load() == 7; });
  };
  if (world.rank == 0) std::fill_n(shared.begin(), count, 7);
  for (int rank = 1; world.rank == 0 && rank < world.size; ++rank) {
    while (!std::filesystem::remove(mark(rank))) std::this_thread::sleep_for(1ms);
  }
  MPI_Startall(2, requests.data());
  if (world.rank > 0) {
    const pid_t rank = getpid();
    const pid_t holder = fork();
    if (holder == 0) hold_still(rank, mark(world.rank), is_complete);
    int status = -1;
    CHECK(waitpid(holder, &status, 0) == holder && status == 0);
  }
  CHECK(MPI_Waitall(2, requests.data(), statuses.data()) == MPI_SUCCESS && is_complete());
  for (MPI_Request& request : requests) MPI_Request_free(&request);
}

// Each rank starts them in an order of its own, and checks that its buffers stay as they are until then.
MPI_TEST(many_starts) {
  const int rounds = std::stoi(world.arguments[2]);
  MPI_Datatype spaced{};
  MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced);
  MPI_Type_commit(&spaced);
  std::vector<int> swapped(2UL * world.size);
  std::array<double, 3> sums{};
  int news = 0;
  std::array<MPI_Request, 3> requests{};
  std::array<MPI_Status, 3> statuses{};
  PERSISTENT(Alltoall)
  (MPI_IN_PLACE, 0, MPI_INT, swapped.data(), 1, spaced, MPI_COMM_WORLD, MPI_INFO_NULL, requests.data());
  PERSISTENT(Allreduce)
  (MPI_IN_PLACE, sums.data(), 3, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD, MPI_INFO_NULL, &requests[1]);
  PERSISTENT(Bcast)(&news, 1, MPI_INT, 1, MPI_COMM_WORLD, MPI_INFO_NULL, &requests[2]);
  std::mt19937 random(world.rank);
  std::array order{0, 1, 2};
  for (int round = 0; round < rounds; ++round) {
    for (int i = 0; i < std::ssize(swapped); ++i)
      swapped[i] = i % 2 == 1 ? -1 : round + 100 * world.rank + i / 2;
    sums.fill(round + 0.5);
    news = world.rank == 1 ? round : -1;
    if (round % 50 == world.rank) std::this_thread::sleep_for(20ms);
    CHECK(std::atomic_ref(news).load() == (world.rank == 1 ? round : -1) && all_equal(sums, round + 0.5));
    std::ranges::shuffle(order, random);
    for (const int next : order) MPI_Start(&requests.at(next));
    CHECK(MPI_Waitall(3, requests.data(), statuses.data()) == MPI_SUCCESS);
    CHECK(news == round && all_equal(sums, world.size * (round + 0.5)));
    for (int i = 0; i < std::ssize(swapped); ++i)
      CHECK(swapped[i] == (i % 2 == 1 ? -1 : round + 50 * i + world.rank));
  }
  for (MPI_Request& request : requests) MPI_Request_free(&request);
  MPI_Type_free(&spaced);
}

// The last ones are never freed.
MPI_TEST(more_than_the_card_holds) {
  constexpr int count = 40;
  std::vector<int> values(std::size_t{count} * world.size);
  std::array<MPI_Request, count> requests{};
  std::array<MPI_Status, count> statuses{};
  for (int round = 0; round < 2; ++round) {
    for (std::size_t i = 0; i < count; ++i) {
      if (round > 0) MPI_Request_free(&requests.at(i));
      PERSISTENT(Allgather)
      (MPI_IN_PLACE, 0, MPI_INT, &values[i * world.size], 1, MPI_INT, MPI_COMM_WORLD, MPI_INFO_NULL,
       &requests.at(i));
    }
    for (int i = 0; i < std::ssize(values); ++i) values[i] = i % world.size == world.rank ? round + 1 : 0;
    MPI_Startall(count, requests.data());
    CHECK(MPI_Waitall(count, requests.data(), statuses.data()) == MPI_SUCCESS &&
          all_equal(values, round + 1));
  }
}

MPI_TEST(unfit_for_the_card) {
  std::array<int, 4> values{world.rank, world.rank, world.rank, world.rank};
  std::array<MPI_Request, 2> requests{};
  PERSISTENT(Scan)
  (MPI_IN_PLACE, &values[3], 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD, MPI_INFO_NULL, requests.data());
  PERSISTENT(Bcast)
  (values.data(), world.rank == 0 ? 2 : 3, MPI_INT, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &requests[1]);
  for (MPI_Request& request : requests)
    CHECK(run_once(request) == MPI_SUCCESS && run_once(request) == MPI_SUCCESS);
  CHECK(values == (std::array{0, 0, world.rank, world.rank}));
}

// Rank 1 leaves out its second start.
MPI_TEST(second_start_missing) {
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  MPI_Request request{};
  PERSISTENT(Barrier)(MPI_COMM_WORLD, MPI_INFO_NULL, &request);
  CHECK(run_once(request) == MPI_SUCCESS);
  CHECK(world.rank == 1 || run_once(request) != MPI_SUCCESS);
  PMPI_Barrier(MPI_COMM_WORLD);
}

}  // namespace
}  // namespace sidelane::test
