// The subcommands of `sidelane`. Each throws sidelane::Error for input that it cannot use.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace sidelane::cli {

struct RunOptions {
  std::string mpi;  // empty: find out
  std::vector<std::string> command;
};
// Replaces this process. Returns a shell's exit code if it cannot.
int run(const RunOptions& options);

// Takes any layer out of LD_PRELOAD.
void unload_layers();

struct CompareOptions {
  int runs = 5;  // of each side
  std::vector<std::string> command;
};
int compare(const CompareOptions& options);

// As run(), for a program of Sidelane's that is built for each MPI library. If `mpi` is empty, the
// launcher's.
int run_for_launcher(std::string_view program, const std::string& mpi, std::vector<std::string> arguments);

// `sidelane bench`, `tune` and `check`, which are such a program. It reads their arguments itself.
int measure(int argc, char** argv);

struct AlltoallOptions {
  std::string mpi;
  std::string bytes;  // empty: an int for each rank
  std::vector<std::string> pf_devices;
  std::vector<std::string> rdma_devices;
};
// Checks what needs no MPI, and starts such a program.
int alltoall(const AlltoallOptions& options);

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
