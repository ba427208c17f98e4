#include "verdict.hpp"

#include <unistd.h>

#include <array>
#include <atomic>
#include <cinttypes>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace generator {
namespace {

// Nothing here has a destructor, since steps also run while the process ends.
std::array<char, 400> present_work;
std::atomic<uint64_t> results;

// In one write, so that the lines of ranks do not mix. It is safe in a signal handler.
[[noreturn]] void end_with(const char* what) {
  std::array<char, 800> line{};
  char* end = stpcpy(stpcpy(line.data(), present_work.data()), ": ");
  end += strnlen(std::strncpy(end, what, 300), 300);
  *end++ = '\n';
  _exit(write(STDOUT_FILENO, line.data(), end - line.data()) < 0 ? 2 : 1);
}

void on_alarm(int /*signal*/) { end_with("hangs"); }
void on_crash(int signal) { end_with(signal == SIGABRT ? "aborts" : "crashes"); }

}  // namespace

void begin(int rank, const std::string& work) {
  std::snprintf(present_work.data(), present_work.size(), "rank %d, %s", rank, work.c_str());
  std::signal(SIGALRM, on_alarm);
  for (const int crash : {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV}) std::signal(crash, on_crash);
  renew_time_limit();
}

void renew_time_limit() {
  const char* seconds = std::getenv("GENERATOR_SECONDS");
  alarm(seconds != nullptr ? std::atoi(seconds) : 30);
}

void fail(const std::string& what) { end_with(what.c_str()); }

uint64_t hash_of(std::span<const unsigned char> bytes) {
  uint64_t hash = bytes.size();
  for (std::size_t start = 0; start < bytes.size(); start += sizeof hash) {
    uint64_t word = 0;
    std::memcpy(&word, &bytes[start], std::min(sizeof word, bytes.size() - start));
    hash = mix(hash, word);
  }
  return hash;
}

void add_result(uint64_t hash) { results += hash; }

void print_results(int rank) {
  std::printf("rank %d has results %016" PRIx64 "\n", rank, results.load());
  std::fflush(stdout);
}

}  // namespace generator
