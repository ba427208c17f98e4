// The subcommands of `sidelane`. Each throws sidelane::Error for input that it cannot use.
#pragma once

#include <string>
#include <vector>

namespace sidelane::cli {

struct RunOptions {
  std::string mpi;  // empty: find out
  std::vector<std::string> command;
};
// Replaces this process. Returns a shell's exit code if it cannot.
int run(const RunOptions& options);

// `sidelane bench` and `sidelane tune`, which are a program built for the launcher's MPI library. It reads
// their arguments itself.
int measure(std::vector<std::string> arguments);

// Times are in microseconds, and rates in Gbit/s.
struct SimulateOptions {
  std::string collective;
  std::string bytes = "0";
  std::string algorithm;  // empty: all
  int ranks = 0;
  int ranks_per_host = 1;
  double latency = 1.5;
  double overhead = 0.3;
  double gap = 0.1;
  double bandwidth = 100;
  std::string eager_limit = "16K";
  double memory_bandwidth = 80;
};
int simulate(const SimulateOptions& options);

}  // namespace sidelane::cli
