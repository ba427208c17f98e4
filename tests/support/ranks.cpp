#include "support/ranks.hpp"

#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <thread>

namespace {
thread_local int pretended_host = -1;
}

// These two take the C library's place in the test program.
extern "C" int uname(utsname* names) noexcept {
  const auto result = static_cast<int>(syscall(SYS_uname, names));
  if (pretended_host >= 0)
    std::snprintf(&names->nodename[0], sizeof names->nodename, "host%d", pretended_host);
  return result;
}

extern "C" ssize_t process_vm_readv(pid_t process, const iovec* local, unsigned long local_count,
                                    const iovec* remote, unsigned long remote_count,
                                    unsigned long flags) noexcept {
  using sidelane::test::CrossMemory;
  for (int left = CrossMemory::allowed;
       left >= 0 && !CrossMemory::allowed.compare_exchange_weak(left, std::max(left - 1, 0));) {
  }
  if (CrossMemory::allowed == 0) {
    errno = EPERM;
    return -1;
  }
  const ssize_t bytes =
      syscall(SYS_process_vm_readv, process, local, local_count, remote, remote_count, flags);
  if (bytes > 0) CrossMemory::bytes_read += bytes;
  return bytes;
}

namespace sidelane::test {

void Rank::allgather(std::span<const std::byte> mine, std::span<std::byte> all) {
  if (number == 0) board_.resize(all.size());
  meet();
  std::copy(mine.begin(), mine.end(), board_.begin() + number * std::ssize(mine));
  meet();
  std::copy(board_.begin(), board_.end(), all.begin());
  meet();
}

void run_threads(const Job& job, const std::function<void(Rank&)>& body) {
  for (const auto& [name, value] : job.settings) setenv(name.c_str(), value.c_str(), 1);
  std::barrier barrier(job.ranks);
  std::vector<std::byte> board;
  std::vector<std::thread> threads;
  threads.reserve(job.ranks);
  for (int number = 0; number < job.ranks; ++number) {
    threads.emplace_back([&, number] {
      pretended_host = number % job.hosts;
      Rank rank(number, job.ranks, barrier, board);
      EXPECT_EQ(error_of([&] { body(rank); }), "no error") << "on rank " << number;
      barrier.arrive_and_drop();
    });
  }
  for (std::thread& thread : threads) thread.join();
  for (const auto& [name, value] : job.settings) unsetenv(name.c_str());
}

void run_job(const Job& job, const std::function<void(Rank&, Context&)>& body) {
  run_threads(job, [&](Rank& rank) {
    Context context = rank.connect();
    body(rank, context);
    rank.meet();
  });
}

std::string error_of(const std::function<void()>& body) {
  static constexpr std::array names{"ok",          "pending",     "invalid",   "mismatch", "cancelled",
                                    "peer failed", "unavailable", "no memory", "internal", "timed out"};
  try {
    body();
    return "no error";
  } catch (const Error& error) {
    return std::string(names.at(error.status())) + ": " + error.what();
  }
}

bool eventually(const std::function<bool()>& condition) {
  const auto give_up = std::chrono::steady_clock::now() + std::chrono::seconds(30);
  while (!condition() && std::chrono::steady_clock::now() < give_up)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  return condition();
}

}  // namespace sidelane::test
