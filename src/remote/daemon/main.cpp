#include <fcntl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>
#include <CLI/CLI.hpp>

#include <csignal>

#include "bootstrap/cores.hpp"
#include "remote/daemon/job.hpp"
#include "remote/daemon/server.hpp"
#include "remote/daemon/supervisor.hpp"

namespace {

using namespace sidelane;
using namespace sidelane::daemon;

constexpr int usage_error = 2;

struct Options {
  std::string listen = "127.0.0.1";
  std::string key_file;
  std::vector<std::string> devices;
  std::size_t workers = 0;
  int peer_workers = 1;
  Limits limits;
  bool is_node = false;
  bool has_own_cores = false;
  std::string cores;
};

void declare(CLI::App& app, Options& options) {
  const auto size = [&](const char* name, std::uint64_t& bytes, const char* help) {
    const auto parse = [&bytes, name](const std::string& text) {
      try {
        bytes = parse_bytes(text);
      } catch (const Error& error) {
        throw CLI::ValidationError(name, error.what());
      }
    };
    app.add_option_function<std::string>(name, parse, help)
        ->type_name("SIZE")
        ->default_str(format_bytes(bytes));
  };
  const auto count = CLI::Range(1, 1 << 30);
  app.set_version_flag("--version", "sidelaned " SIDELANE_VERSION);
  app.add_option("-l,--listen", options.listen,
                 "Where ranks connect; the port is 9999 by default, and 0 picks a free one")
      ->type_name("ADDRESS[:PORT]")
      ->capture_default_str();
  app.add_option("-k,--key-file", options.key_file,
                 "The key from sidelane keygen; by default ~/.config/sidelane/key")
      ->envname("SIDELANE_KEY_FILE")
      ->type_name("FILE");
  app.add_option("-d,--device", options.devices,
                 "One or two network devices, which a host's ranks take in turn")
      ->envname("SIDELANE_INTERFACE")
      ->delimiter(',')
      ->expected(1, 2)
      ->type_name("NAME");
  app.add_option("-w,--workers", options.workers,
                 "Threads that share out each job's ranks; by default one for each core")
      ->check(count);
  app.add_option("--peer-workers", options.peer_workers,
                 "If more than 1, further threads for each rank, which share out its peers")
      ->check(CLI::Range(1, most_contexts))
      ->capture_default_str();
  app.add_flag("--own-cores", options.has_own_cores,
               "Poll for 200 microseconds before sleeping, as nothing else needs the cores");
  app.add_option("--max-clients", options.limits.clients, "Ranks served at once, over all jobs")
      ->check(count)
      ->capture_default_str();
  app.add_option("--max-operations", options.limits.operations, "Operations in flight, for each rank")
      ->check(count)
      ->capture_default_str();
  size("--max-memory", options.limits.memory_bytes, "All memory whose size a rank decides, for each rank");
  size("--max-message", options.limits.message_bytes, "The largest control message; 1 MiB to 1 GiB");
  // How the first rank of a host starts its node daemon.
  app.add_flag("--node", options.is_node)->group("");
  app.add_option("--cores", options.cores)->group("");
  app.footer(
      "It ends on SIGTERM or SIGINT with status 0, for bad options or a bad key with 2, and otherwise with "
      "1.\n\n"
      "Examples:\n  sidelane keygen && sidelaned\n  sidelaned --listen 0.0.0.0:9999 --key-file "
      "/etc/sidelane/key --device mlx5_2,mlx5_3");
  app.failure_message([](const CLI::App* /*app*/, const CLI::Error& error) {
    return fmt::format("sidelaned: {}; see --help\n", error.what());
  });
}

// Becomes readable on SIGTERM or SIGINT. It must be made before any thread, which inherits the mask.
FileDescriptor stop_signals() {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGCHLD, SIG_DFL);  // were it ignored, a job's status would be lost and its pid used again
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGTERM, SIGINT}) sigaddset(&signals, signal);
  sigprocmask(SIG_SETMASK, &signals, nullptr);
  return {signalfd(-1, &signals, SFD_CLOEXEC), "signalfd"};
}

int serve_node(const Options& options) {
  Key::Bytes key{};
  if (read(STDIN_FILENO, key.data(), key.size()) != std::ssize(key))
    reject("--node is for SIDELANE_ENGINE=node to pass");
  // Out of the rank's family and process group, so that what stops or waits for the rank misses us.
  const pid_t child = fork();
  if (child < 0) fail_system_call("fork");
  if (child > 0) _exit(0);
  setsid();
  close_descriptors_from(STDERR_FILENO + 1);
  FileDescriptor listener(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1), "dup");
  dup2(STDIN_FILENO, STDOUT_FILENO);
  const cpu_set_t cores = parse_cores(options.cores);
  sched_setaffinity(0, sizeof cores, &cores);

  // It serves one job of one user, whose own limits hold.
  constexpr std::uint64_t unlimited = std::uint64_t{1} << 62;
  const Service service{Key(key),
                        true,
                        options.has_own_cores,
                        "",
                        options.workers,
                        {unlimited, 1024 * MiB, unlimited, unlimited}};
  const FileDescriptor stop = stop_signals();
  const ProviderStartUp start_up;
  JobCounters counters;
  Job job(service, counters);
  Server(service, std::move(listener), job).run(stop);
  return 0;
}

// In a child, since jobs would otherwise inherit the open devices and share them.
bool finds_devices(const Service& service) {
  const pid_t child = fork();
  if (child < 0) fail_system_call("fork");
  if (child == 0) {
    try {
      for (std::size_t turn = 0; turn < 2; ++turn)
        discover(with_one_interface({.interface = service.devices}, turn));
    } catch (const std::exception& error) {
      service.log(error.what());
      _exit(1);
    }
    _exit(0);
  }
  int status = 0;
  if (waitpid(child, &status, 0) < 0) fail_system_call("waitpid");
  if (WIFSIGNALED(status)) service.log("libfabric crashes when it looks for devices");
  return status == 0;
}

int serve_dpu(const Options& options) {
  if (options.limits.message_bytes < 1 * MiB || options.limits.message_bytes > 1024 * MiB)
    reject("--max-message is {}, but must be 1 MiB to 1 GiB", format_bytes(options.limits.message_bytes));
  const std::vector<std::string_view> devices(options.devices.begin(), options.devices.end());
  const HostAndPort where = HostAndPort::parse(
      options.listen.starts_with(':') ? "127.0.0.1" + options.listen : options.listen, default_port);
  std::optional<Key> key;
  try {
    key = Key::load(Key::path_for(options.key_file));
  } catch (const Error& error) {
    reject("{}", error.what());
  }
  const Service service{*key,
                        false,
                        options.has_own_cores,
                        join(devices, ","),
                        options.workers,
                        options.limits,
                        options.peer_workers};
  const FileDescriptor stop = stop_signals();
  FileDescriptor listener = listen_on(where.resolve().at(0));

  // Held throughout, since sessions on several threads would otherwise each change the environment.
  const ProviderStartUp start_up;
  FabricLibrary::get();  // once for all jobs; loading opens nothing
  if (!finds_devices(service)) return 1;
  service.log(fmt::format("listening on {}", SocketAddress::of(listener).text()));
  Supervisor jobs(service);
  Server(service, std::move(listener), jobs).run(stop);
  service.log("stopped");
  return 0;
}

}  // namespace

int main(int argc, char** argv) try {
  CLI::App app("Sidelane's engine for a DPU: it runs the collectives of ranks that connect to it",
               "sidelaned");
  Options options;
  declare(app, options);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : usage_error;
  }
  const cpu_set_t cores = affinity_of(0);
  if (options.workers == 0) options.workers = std::max(CPU_COUNT(&cores), 1);
  take_all_descriptors_allowed();
  return options.is_node ? serve_node(options) : serve_dpu(options);
} catch (const std::exception&) {
  const Error error = current_error();
  std::fputs(fmt::format("sidelaned: {}\n", error.what()).c_str(), stderr);
  return error.status() == SIDELANE_INVALID_ARGUMENT ? usage_error : 1;
}
