#include <CLI/CLI.hpp>

#include "base/error.hpp"
#include "cli/commands.hpp"
#include "cli/engine_commands.hpp"

namespace {

using namespace sidelane;

constexpr int usage_error = 2;
constexpr const char* version = "sidelane " SIDELANE_VERSION;

void add_mpi_option(CLI::App& command, std::string& mpi, const std::string& help) {
  command.add_option("--mpi", mpi, help)->transform(CLI::IsMember({"openmpi", "mpich"}, CLI::ignore_case));
}

CLI::App* add_run(CLI::App& app, cli::RunOptions& options) {
  CLI::App* run =
      app.add_subcommand("run", "Start an MPI program with the drop-in layer for its MPI library");
  run->add_option("--mpi", options.mpi, "The program's kind of MPI library, if it cannot be found out")
      ->transform(CLI::IsMember({"openmpi", "mpich", "abi"}, CLI::ignore_case));
  run->add_option("program", options.command, "The program and its arguments, after the options");
  run->footer(
      "Examples:\n  mpirun -n 4 sidelane run ./solver "
      "input.dat\n  srun sidelane run --mpi mpich ./job.sh");
  return run;
}

CLI::App* add_compare(CLI::App& app, cli::CompareOptions& options) {
  CLI::App* compare = app.add_subcommand(
      "compare", "Run a job several times with and without Sidelane, and print both times");
  compare->add_option("--runs", options.runs, "How often to run each side (default 5)")
      ->check(CLI::Range(4, 1000));
  compare->add_option("command", options.command, "The whole command of the job, with 'sidelane run' in it");
  compare->footer("Example:\n  sidelane compare mpirun -n 4 sidelane run ./solver input.dat");
  return compare;
}

CLI::App* add_alltoall(CLI::App& app, cli::AlltoallOptions& options) {
  CLI::App* alltoall = app.add_subcommand(
      "alltoall", "Exchange random integers, print them and check them; run it under mpirun");
  alltoall->add_option("-m,--msgsize", options.bytes,
                       "Bytes in a rank's whole buffer (default: an int for each rank)");
  alltoall
      ->add_option("--pf-devices", options.pf_devices, "One or two libfabric domains, such as mlx5_0,mlx5_1")
      ->delimiter(',');
  alltoall
      ->add_option("--rdma-devices", options.rdma_devices,
                   "The same; if both are given, these carry the data")
      ->delimiter(',');
  add_mpi_option(*alltoall, options.mpi, "The MPI library, if the launcher does not tell");
  alltoall->footer(
      "Examples:\n  mpirun -n 4 sidelane alltoall\n  mpirun -n 32 sidelane alltoall -m 256 --pf-devices "
      "mlx5_0,mlx5_1");
  return alltoall;
}

CLI::App* add_simulate(CLI::App& app, cli::SimulateOptions& options) {
  CLI::App* simulate =
      app.add_subcommand("simulate", "Predict a collective's cost from its real schedules, by LogGP");
  simulate->add_option("collective", options.collective, "Such as allreduce or alltoall")->required();
  simulate->add_option("-n,--ranks", options.ranks, "Ranks in all")->required()->check(CLI::Range(1, 4096));
  simulate->add_option("-a,--algorithm", options.algorithm, "Only this algorithm");
  simulate->option_defaults()->always_capture_default();
  simulate->add_option("-b,--bytes", options.bytes, "Size of one block or of the vector, such as 64K");
  simulate->add_option("--ranks-per-host", options.ranks_per_host, "Consecutive ranks that share a host")
      ->check(CLI::Range(1, 4096));
  const auto time = CLI::Range(0.0, 1e9);
  const auto rate = CLI::Range(1e-6, 1e9);
  simulate->add_option("--latency", options.latency, "L: the network's latency, in microseconds")
      ->check(time);
  simulate->add_option("--overhead", options.overhead, "o: processor time per message, in microseconds")
      ->check(time);
  simulate->add_option("--gap", options.gap, "g: least time between messages, in microseconds")->check(time);
  simulate->add_option("--bandwidth", options.bandwidth, "1/G: a host's link, in Gbit/s")->check(rate);
  simulate->add_option("--eager-limit", options.eager_limit, "Larger messages wait for their receiver");
  simulate->add_option("--memory-bandwidth", options.memory_bandwidth, "Copies within a host, in Gbit/s")
      ->check(rate);
  simulate->footer(
      "Example:\n  sidelane simulate allreduce --ranks 4096 --ranks-per-host 32 --bytes 1M --bandwidth 200");
  return simulate;
}

// What follows `run` or `compare` and its own options is the program's, however it looks, so CLI11 must not
// see it.
int own_arguments(int argc, char** argv) {
  if (argc < 2 || (std::string_view(argv[1]) != "run" && std::string_view(argv[1]) != "compare")) return argc;
  int count = 2;
  while (count < argc && argv[count][0] == '-') {
    const std::string_view option = argv[count++];
    if (option == "--") break;
    if (option == "--mpi" || option == "--runs") ++count;
  }
  return std::min(count, argc);
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string_view first = argc > 1 ? argv[1] : "";
  if (first == "bench" || first == "tune" || first == "check") return cli::measure(argc, argv);
  CLI::App app("An offload engine for MPI collectives", "sidelane");
  app.footer(
      "Examples:\n  mpirun -n 4 sidelane run ./solver input.dat\n  sidelane run --help\n\n"
      "Exit status:\n  0    success\n  1    the work failed, or something that it needs is missing\n"
      "  2    a bad argument or setting\n  126  the program to run cannot be started\n"
      "  127  there is no such program\n\nOnce its program has started, run ends as that does.");
  app.require_subcommand(1);
  app.failure_message([](const CLI::App* /*app*/, const CLI::Error& error) {
    return fmt::format("sidelane: {}; see --help\n", error.what());
  });
  cli::RunOptions run;
  cli::CompareOptions compare;
  cli::SimulateOptions simulate;
  cli::AlltoallOptions alltoall;
  const CLI::App* run_command = add_run(app, run);
  const CLI::App* compare_command = add_compare(app, compare);
  const CLI::App* simulate_command = add_simulate(app, simulate);
  const CLI::App* alltoall_command = add_alltoall(app, alltoall);
  cli::add_engine_commands(app);
  app.add_subcommand("bench", "Measure collectives on the MPI library and on Sidelane; run it under mpirun");
  app.add_subcommand("tune", "Measure this machine and write a tuning table; run it under mpirun");
  app.add_subcommand("check", "Try every engine and network here, for a bug report; run it under mpirun");
  for (CLI::App* command : app.get_subcommands({})) command->set_version_flag("--version", version);
  app.set_version_flag("--version", version);
  try {
    const int own = own_arguments(argc, argv);
    run.command.assign(argv + own, argv + argc);
    compare.command = run.command;
    app.parse(std::string_view(argv[own - 1]) == "--" ? own - 1 : own, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : usage_error;
  }
  if (compare_command->parsed()) return cli::compare(compare);
  if (alltoall_command->parsed()) return cli::alltoall(alltoall);
  if (simulate_command->parsed()) return cli::simulate(simulate);
  return run_command->parsed() ? cli::run(run) : 0;
} catch (const std::exception&) {
  const Error error = core::current_error();
  core::say(error.what());
  return error.status() == SIDELANE_INVALID_ARGUMENT ? usage_error : EXIT_FAILURE;
}
