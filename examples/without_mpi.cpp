// A job without MPI: forked processes, bootstrapped by an allgather through shared memory, run an all-to-all.
#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
#include <sidelane/sidelane.hpp>

#include <array>
#include <cstdio>

namespace {

constexpr int ranks = 3;

// Any allgather will do, however slow: it is used only while the context is made.
class Blackboard {
 public:
  Blackboard() {
    pthread_barrierattr_t shared;
    pthread_barrierattr_init(&shared);
    pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&barrier_, &shared, ranks);
  }

  void allgather(int rank, std::span<const std::byte> mine, std::span<std::byte> all) {
    if (all.size() > bytes_.size()) throw std::length_error("the blackboard is too small");
    std::copy(mine.begin(), mine.end(), &bytes_[rank * mine.size()]);
    pthread_barrier_wait(&barrier_);
    std::copy_n(bytes_.begin(), all.size(), all.begin());
    pthread_barrier_wait(&barrier_);
  }

 private:
  pthread_barrier_t barrier_{};
  std::array<std::byte, 1 << 20> bytes_{};
};

bool exchange_is_right(int rank, Blackboard& board) try {
  sidelane::Context context(rank, ranks, [&](auto mine, auto all) { board.allgather(rank, mine, all); });
  std::array<int, ranks> send{};
  std::array<int, ranks> receive{};
  std::array<int, ranks> expected{};
  for (int peer = 0; peer < ranks; ++peer) {
    send[peer] = 10 * rank + peer;
    expected[peer] = 10 * peer + rank;
  }
  context.world().run(sidelane::alltoall(send, receive));
  return receive == expected;
} catch (const std::exception& error) {
  std::fprintf(stderr, "rank %d: %s\n", rank, error.what());
  return false;
}

}  // namespace

int main() {
  void* memory = mmap(nullptr, sizeof(Blackboard), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return 1;
  Blackboard& board = *new (memory) Blackboard;
  for (int rank = 0; rank < ranks; ++rank) {
    if (fork() == 0) return exchange_is_right(rank, board) ? 0 : 1;
  }
  int right = 0;
  for (int status = 0; wait(&status) > 0;) right += status == 0 ? 1 : 0;
  std::printf("%d of %d ranks received the right blocks\n", right, ranks);
  return right == ranks ? 0 : 1;
}
