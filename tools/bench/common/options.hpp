// The command lines of `sidelane bench`, `tune` and `check`.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "schedule/collective.hpp"

namespace sidelane::bench {

enum class Work { arithmetic, memory, sleep };

// Each rank sends to the next and receives from the one before.
inline constexpr core::Collective exchange = core::message_send;

struct Options {
  enum class Task { collectives, fabric, tune, check };

  Task task = Task::collectives;
  std::vector<core::Collective> collectives;
  std::vector<std::uint64_t> sizes;
  int iterations = 0;  // 0: as many as fit a fraction of a second
  Work work = Work::arithmetic;
  double work_ms = 0;        // 0: a fifth more than the slower collective takes alone
  double test_every_us = 0;  // in the library's runs; 0: never
  int window = 16;
  bool blocking = false;
  bool alloc_mem = false;
  bool json = false;
  std::string plot;
  std::string table;  // the file that tune writes
};

// Returns an exit code if there is nothing to run. Only the rank that `speaks` prints help and errors.
std::optional<int> parse_options(int argc, char** argv, bool speaks, Options& options);

}  // namespace sidelane::bench
