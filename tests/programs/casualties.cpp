// Three ranks, as processes, run all-to-alls until one of them or their engine is hit by a signal. Every
// survivor must get an error in time, its buffers must then stay untouched, and nothing of the job may be
// left.
//
//   casualties rank|idle-rank|engine|all KILL|STOP
//
// An idle rank has not yet exchanged anything. The engine is the node daemon, or the job's process under
// DPU_PID.
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>
#include <sidelane/sidelane.hpp>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <thread>

namespace {

using namespace sidelane;
using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr int ranks = 3;
constexpr int victim = 1;
constexpr std::size_t block = 1 << 19;

struct Board {
  pthread_barrier_t barrier;
  std::array<std::byte, 1 << 16> gathered;
  std::atomic<int> running;
  std::atomic<int> failed;
  std::atomic<bool> is_over;
};

void check(bool condition, const std::string& what) {
  if (condition) return;
  fmt::print(stderr, "FAILED: {}\n", what);
  std::_Exit(1);
}

bool within(Clock::duration limit, const auto& condition) {
  for (const auto deadline = Clock::now() + limit; Clock::now() < deadline;
       std::this_thread::sleep_for(2ms)) {
    if (condition()) return true;
  }
  return false;
}

void be_rank(int rank, Board& board, bool victim_idles) {
  Context context(rank, ranks, [&](std::span<const std::byte> mine, std::span<std::byte> all) {
    check(all.size() <= board.gathered.size(), "the board is too small");
    std::copy(mine.begin(), mine.end(), board.gathered.begin() + rank * std::ssize(mine));
    pthread_barrier_wait(&board.barrier);
    std::copy_n(board.gathered.begin(), all.size(), all.begin());
    pthread_barrier_wait(&board.barrier);
  });
  std::vector<int> send(ranks * block);
  std::vector<int> receive(ranks * block);
  if (victim_idles) ++board.running;
  while (victim_idles && rank == victim && !board.is_over) std::this_thread::sleep_for(10ms);
  try {
    for (int round = 1;; ++round) {
      std::fill(send.begin(), send.end(), round);
      context.world().post(alltoall(send, receive)).wait();
      check(std::count(receive.begin(), receive.end(), round) == std::ssize(receive), "a wrong byte");
      if (round == 2) ++board.running;
    }
  } catch (const Error& error) {
    fmt::print("rank {}: {}\n", rank, error.what());
    std::fflush(stdout);
  }
  std::fill(send.begin(), send.end(), -1);  // which must reach nobody
  std::fill(receive.begin(), receive.end(), -2);
  ++board.failed;
  check(within(60s, [&] { return board.is_over.load(); }), "the test did not end");
  check(std::count(receive.begin(), receive.end(), -2) == std::ssize(receive),
        "a buffer was written after its operation had failed");
}

// We have adopted a node daemon, as the job's orphan.
pid_t engine_process(const std::vector<pid_t>& children) {
  const char* dpu = std::getenv("DPU_PID");
  std::ifstream list(fmt::format("/proc/{0}/task/{0}/children", dpu != nullptr ? std::stoi(dpu) : getpid()));
  for (pid_t child = 0; list >> child;) {
    if (std::count(children.begin(), children.end(), child) == 0) return child;
  }
  check(false, "there is no engine in a process of its own");
  return 0;
}

// What a process has open or mapped under a name, in the places where MPI libraries leave things behind.
bool uses_a_named_file(pid_t process) {
  const auto is_named = [](const std::string& text) {
    return text.find("/dev/shm/") != std::string::npos || text.find("/SYSV") != std::string::npos;
  };
  std::ifstream maps(fmt::format("/proc/{}/maps", process));
  for (std::string line; std::getline(maps, line);) {
    if (is_named(line)) return true;
  }
  std::vector<std::string> sockets;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(fmt::format("/proc/{}/fd", process))) {
    const std::string target = std::filesystem::read_symlink(entry, ignored);
    if (target.starts_with("socket:["))
      sockets.push_back(fmt::format(" {} /", target.substr(8, target.size() - 9)));
  }
  std::ifstream table("/proc/net/unix");
  for (std::string line; std::getline(table, line);) {
    if (std::any_of(sockets.begin(), sockets.end(),
                    [&](const std::string& bound) { return line.find(bound) != std::string::npos; }))
      return true;
  }
  return false;
}

void reap_all(const std::vector<pid_t>& survivors) {
  const auto none_is_left = [&] {
    int status = 0;
    const pid_t ended = waitpid(-1, &status, WNOHANG);
    check(status == 0 || std::count(survivors.begin(), survivors.end(), ended) == 0, "a survivor has failed");
    return ended < 0;
  };
  check(within(30s, none_is_left), "a process of the job is left");
}

}  // namespace

int main(int argc, char** argv) try {
  check(argc == 3, "usage: casualties rank|idle-rank|engine|all KILL|STOP");
  const std::string target = argv[1];
  const int signal = std::string(argv[2]) == "KILL" ? SIGKILL : SIGSTOP;
  if (signal == SIGSTOP) setenv("SIDELANE_TIMEOUT", "1", 1);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  auto& board =
      *new (mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0)) Board{};
  pthread_barrierattr_t shared;
  pthread_barrierattr_init(&shared);
  pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
  pthread_barrier_init(&board.barrier, &shared, ranks);

  std::vector<pid_t> children;
  for (int rank = 0; rank < ranks; ++rank) {
    if (children.emplace_back(fork()) != 0) continue;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    be_rank(rank, board, target == "idle-rank");
    std::_Exit(0);
  }
  check(within(60s, [&] { return board.running == ranks; }), "the job did not start");
  check(std::none_of(children.begin(), children.end(), uses_a_named_file),
        "a rank uses a file that would outlive it");

  std::vector<pid_t> hit =
      target == "all" ? children
                      : std::vector{target == "engine" ? engine_process(children) : children[victim]};
  std::vector<pid_t> survivors = children;
  std::erase_if(survivors, [&](pid_t child) { return std::count(hit.begin(), hit.end(), child) > 0; });
  for (const pid_t process : hit) kill(process, signal);
  check(within(signal == SIGKILL ? 5s : 15s, [&] { return board.failed >= std::ssize(survivors); }),
        "a survivor got no error in time");
  if (signal == SIGSTOP) {
    kill(hit[0], SIGCONT);
    std::this_thread::sleep_for(500ms);
    survivors = children;
  }
  board.is_over = true;
  reap_all(survivors);
  return 0;
} catch (const std::exception& error) {
  check(false, error.what());
}
