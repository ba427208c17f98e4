// The MPI program behind `sidelane bench`, `tune` and `check`. It is built once for each MPI library.
#include <cstdlib>
#include <thread>

#include "base/launcher.hpp"
#include "bench/common/results.hpp"
#include "bench/tasks.hpp"
#include "mpi/runtime.hpp"

namespace {

using namespace sidelane;
using Task = bench::Options::Task;

// Up to 8 MiB, and 64 MiB in a rank's buffer.
std::vector<std::uint64_t> default_sizes(int ranks) {
  std::vector<std::uint64_t> sizes;
  for (std::uint64_t size = 8; size <= std::min(8 * core::MiB, 64 * core::MiB / ranks); size *= 4)
    sizes.push_back(size);
  return sizes;
}

void run(bench::Options& options) {
  const core::Bootstrap job = mpi::bootstrap_over(MPI_COMM_WORLD);
  if (options.sizes.empty()) options.sizes = default_sizes(job.size());
  job.run_or_fail_all([&] {
    if (job.rank() == 0 && !options.plot.empty()) bench::check_writable(options.plot);
  });
  if (options.task == Task::collectives)
    (options.blocking ? bench::bench_blocking : bench::bench_collectives)(options, job);
  if (options.task == Task::fabric) bench_fabric(options, job);
  if (options.task == Task::tune) tune(options, job);
}

// MPI_Init starts no engine, so that the description of the job is printed whatever happens later.
int run_check(const bench::Options& options, int& argc, char**& argv) {
  const char* given = std::getenv("SIDELANE_OFFLOAD");
  const std::optional<std::string> offload = given != nullptr ? std::optional(given) : std::nullopt;
  setenv("SIDELANE_OFFLOAD", "off", 1);
  MPI_Init(&argc, &argv);
  offload ? setenv("SIDELANE_OFFLOAD", offload->c_str(), 1) : unsetenv("SIDELANE_OFFLOAD");
  const bool is_sound = bench::check(options, mpi::bootstrap_over(MPI_COMM_WORLD));
  return MPI_Finalize() == MPI_SUCCESS && is_sound ? EXIT_SUCCESS : EXIT_FAILURE;
}

}  // namespace

int main(int argc, char** argv) try {
  bench::Options options;
  if (const auto code = parse_options(argc, argv, core::is_first_rank_of_launcher(), options)) return *code;
  if (options.task == Task::check) return run_check(options, argc, argv);
  // A benchmark that fell back to plain MPI would compare the library with itself.
  setenv("SIDELANE_STRICT", "1", 1);
  if (options.task != Task::collectives) {
    setenv("SIDELANE_OFFLOAD", options.task == Task::fabric ? "off" : "all", 1);
  } else if (!options.blocking) {
    setenv("SIDELANE_OFFLOAD", "all", 0);
  }
  if (!options.blocking &&
      std::count(options.collectives.begin(), options.collectives.end(), bench::exchange) > 0)
    setenv("SIDELANE_PROGRESS", "on", 0);
  if (options.task == Task::tune)
    unsetenv("SIDELANE_TUNING");  // which may name the table that is still to be written

  MPI_Init(&argc, &argv);
  try {
    run(options);
  } catch (const Error& error) {
    // All ranks reject an argument alike, and rank 0 needs a moment to say why.
    if (error.status() == SIDELANE_INVALID_ARGUMENT && !core::is_first_rank_of_launcher())
      std::this_thread::sleep_for(std::chrono::seconds(2));
    throw;
  }
  return MPI_Finalize();
} catch (const std::exception& error) {
  core::say(error.what());
  return EXIT_FAILURE;
}
