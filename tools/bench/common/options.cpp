#include "bench/common/options.hpp"

#include <CLI/CLI.hpp>

#include "base/error.hpp"
#include "base/system.hpp"
#include "base/text.hpp"

namespace sidelane::bench {
namespace {

constexpr int usage_error = 2;

// Sizes and ranges, such as "8,4K-1M". A range goes up in powers of four.
std::vector<std::uint64_t> parse_sizes(std::string_view text) try {
  std::vector<std::uint64_t> sizes;
  for (const std::string_view entry : core::split(text, ",")) {
    const std::size_t dash = entry.find('-');
    const std::uint64_t first = core::parse_bytes(entry.substr(0, dash));
    const std::uint64_t last =
        dash == std::string_view::npos ? first : core::parse_bytes(entry.substr(dash + 1));
    if (first == 0 || first > last || last > 1024 * core::MiB || first % 8 != 0 || last % 8 != 0) {
      core::reject("in '{}', sizes must be rising multiples of 8, up to 1 GiB", entry);
    }
    for (std::uint64_t size = first; size < last; size *= 4) sizes.push_back(size);
    sizes.push_back(last);
  }
  if (sizes.empty()) core::reject("no size is given");
  std::sort(sizes.begin(), sizes.end());
  sizes.erase(std::unique(sizes.begin(), sizes.end()), sizes.end());
  return sizes;
} catch (const Error& error) {
  core::reject("--sizes: {}", error.what());
}

void add_bench(CLI::App& bench, Options& options, std::vector<std::string>& names) {
  bench.add_option("collectives", names,
                   "Any collectives (default alltoall), 'exchange' for MPI_Isend and MPI_Irecv round a ring, "
                   "or 'fabric' for raw writes between two ranks");
  const std::map<std::string, Work> works{
      {"arithmetic", Work::arithmetic}, {"memory", Work::memory}, {"sleep", Work::sleep}};
  bench
      .add_option_function<std::string>(
          "-w,--work", [&options, works](const std::string& name) { options.work = works.at(name); },
          "What the program does meanwhile (default arithmetic)")
      ->transform(CLI::IsMember(works, CLI::ignore_case));
  bench
      .add_option("--work-ms", options.work_ms,
                  "For how long (default: a fifth more than the slower collective)")
      ->check(CLI::Range(0.0, 6e4));
  bench
      .add_option("--test-every-us", options.test_every_us,
                  "Help the library along with MPI_Test during the work")
      ->check(CLI::Range(1.0, 1e6));
  bench.add_option("--window", options.window, "Writes in flight, for 'fabric' (default 16)")
      ->check(CLI::Range(1, 64));
  bench
      .add_flag("--blocking", options.blocking,
                "Measure the blocking forms, as SIDELANE_OFFLOAD=auto runs them")
      ->excludes("--work", "--work-ms", "--test-every-us");
  bench.add_flag("--alloc-mem", options.alloc_mem, "Take the buffers from MPI_Alloc_mem");
  bench.add_flag("--json", options.json, "Print JSON in place of a table");
  bench.add_option("--plot", options.plot, "Draw the results into this SVG file");
  bench.footer(
      "Examples:\n  mpirun -n 4 sidelane bench alltoall allreduce --sizes 4K-4M --work sleep --plot "
      "bench.svg\n"
      "  mpirun -n 4 sidelane bench --blocking barrier allreduce bcast\n"
      "  mpirun -n 2 --host a,b sidelane bench fabric");
}

void choose_collectives(const std::vector<std::string>& names, Options& options) {
  if (options.task != Options::Task::tune && names.size() == 1 && core::lower_case(names[0]) == "fabric") {
    options.task = Options::Task::fabric;
    return;
  }
  for (const std::string& name : names) {
    const bool is_exchange = options.task != Options::Task::tune && core::lower_case(name) == "exchange";
    options.collectives.push_back(is_exchange ? exchange : core::parse_collective(name));
  }
  if (!names.empty()) return;
  if (options.task != Options::Task::tune) return options.collectives.push_back(core::Collective::alltoall);
  for (std::size_t i = 0; i < core::collective_count; ++i) {
    const auto collective = static_cast<core::Collective>(i);
    if (traits(collective).has_agreed_size() || collective == core::Collective::barrier)
      options.collectives.push_back(collective);
  }
}

}  // namespace

std::optional<int> parse_options(int argc, char** argv, bool speaks, Options& options) {
  CLI::App app("", "sidelane");
  app.require_subcommand(1);
  std::vector<std::string> names;
  std::string sizes;
  std::string mpi;
  CLI::App& bench =
      *app.add_subcommand("bench", "Measure collectives on the MPI library and on Sidelane, in turn");
  CLI::App& tune = *app.add_subcommand("tune", "Measure this machine and write a table for SIDELANE_TUNING");
  add_bench(bench, options, names);
  tune.add_option("file", options.table, "The table; its rows for other jobs and collectives are kept")
      ->required();
  tune.add_option("collectives", names, "Only these (default: all whose size every rank knows, and barrier)");
  tune.footer("Example:\n  mpirun -n 64 sidelane tune cluster.tuning");
  CLI::App& check = *app.add_subcommand(
      "check", "Try every engine and network here, and compare results and speed with the MPI library");
  check.footer("Example:\n  srun -N 2 -n 8 sidelane check");
  for (CLI::App* command : {&bench, &tune}) {
    command->add_option("-s,--sizes", sizes,
                        "Bytes in a block, such as 8,4K-1M (default 8-8M, or less on many ranks)");
  }
  for (CLI::App* command : {&bench, &tune, &check}) {
    command->add_option("-i,--iterations", options.iterations, "For each median (default: by time)")
        ->check(CLI::Range(1, 1000000));
    command->add_option("--mpi", mpi, "openmpi or mpich, if the launcher does not tell");
    command->set_version_flag("--version", "sidelane " SIDELANE_VERSION);
  }
  try {
    app.parse(argc, argv);
    if (tune.parsed()) options.task = Options::Task::tune;
    if (check.parsed()) options.task = Options::Task::check;
    choose_collectives(names, options);
    if (!sizes.empty()) options.sizes = parse_sizes(sizes);
    return std::nullopt;
  } catch (const CLI::Success& help) {
    return speaks ? app.exit(help) : 0;
  } catch (const std::runtime_error& error) {
    if (speaks) core::say(fmt::format("{}; see --help", error.what()));
    return usage_error;
  }
}

}  // namespace sidelane::bench
