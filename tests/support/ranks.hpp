// Runs a job's ranks as threads of the test.
#pragma once

#include <gmock/gmock.h>
#include <sidelane/sidelane.hpp>

#include <atomic>
#include <barrier>
#include <functional>
#include <map>
#include <string>

#include "bootstrap/bootstrap.hpp"

namespace sidelane::test {

struct Job {
  int ranks = 2;
  int hosts = 1;  // rank r is on host r % hosts; hosts meet on loopback
  std::map<std::string, std::string> settings;
};

class Rank {
 public:
  Rank(int own_number, int ranks, std::barrier<>& barrier, std::vector<std::byte>& board)
      : number(own_number), size(ranks), barrier_(barrier), board_(board) {}

  // Neither involves Sidelane.
  void meet() { barrier_.arrive_and_wait(); }
  void allgather(std::span<const std::byte> mine, std::span<std::byte> all);

  core::Bootstrap bootstrap() {
    return {number, size, [this](const void* mine, void* all, std::size_t bytes) {
              allgather({static_cast<const std::byte*>(mine), bytes},
                        {static_cast<std::byte*>(all), bytes * size});
            }};
  }
  Context connect() {
    return {number, size, [this](auto mine, auto all) { allgather(mine, all); }};
  }

  int number;
  int size;

 private:
  std::barrier<>& barrier_;
  std::vector<std::byte>& board_;
};

void run_threads(const Job& job, const std::function<void(Rank&)>& body);
// No context closes before all ranks have finished.
void run_job(const Job& job, const std::function<void(Rank&, Context&)>& body);

// What the test's stand-in for process_vm_readv does and has seen.
struct CrossMemory {
  static inline std::atomic<int> allowed = -1;  // calls until it fails; negative for never
  static inline std::atomic<std::uint64_t> bytes_read = 0;
};

// "status: message" of what `body` throws, or "no error".
std::string error_of(const std::function<void()>& body);

// Whether `condition` comes true within a time that only a hang exceeds.
bool eventually(const std::function<bool()>& condition);

}  // namespace sidelane::test
