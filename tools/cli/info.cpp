#include <sys/resource.h>
#include <unistd.h>

#include <fstream>

#include "cli/engine_commands.hpp"
#include "config/configuration.hpp"
#include "remote/client/node_daemon.hpp"
#include "remote/protocol/admission.hpp"
#include "transport/fabric/discovery.hpp"

namespace sidelane::cli {
namespace {

using namespace core;

// What `find` returns, or why it cannot.
std::string or_why_not(FunctionRef<std::string()> find) try { return find(); } catch (const Error& error) {
  return fmt::format("none: {}", error.what());
}

void show_settings() {
  fmt::print("Settings\n");
  for (const SettingDeclaration& setting : setting_declarations()) {
    const char* value = std::getenv(std::string(setting.name).c_str());
    const bool is_set = value != nullptr && !trim(value).empty();
    const std::string_view fallback = setting.default_value.empty() ? "none" : setting.default_value;
    fmt::print("  {:<22} {}\n", setting.name,
               is_set ? printable(value) : fmt::format("{} (default)", fallback));
  }
}

std::string chosen_device(const Settings& settings) {
  const std::vector<Candidate> all = discover(settings).candidates;
  // Loopback would join no other host.
  const auto order = [](const Candidate& of) { return std::pair(of.loopback, preference(of.provider)); };
  const Candidate& best = *std::min_element(
      all.begin(), all.end(), [&](const auto& a, const auto& b) { return order(a) < order(b); });
  const char* by_default =
      best.is_rdma() ? "RDMA comes first" : "there is no RDMA device, and this is the cheapest way over TCP";
  return fmt::format(
      "{} on {}, if all hosts have it, as {}", best.provider, best.interface,
      settings.provider.empty() && settings.interface.empty() ? by_default : "the settings ask for it");
}

void show_network(const Settings& settings) {
  const ProviderStartUp start_up;
  fmt::print("\nProviders and devices\n");
  try {
    std::vector<std::string> lines;
    for (const Candidate& candidate : discover({}).candidates) {
      const std::string line =
          fmt::format("  {:<16} {:<12} {:<5} {}\n", candidate.provider, candidate.interface,
                      candidate.is_rdma() ? "RDMA" : "TCP", candidate.address);
      if (std::find(lines.begin(), lines.end(), line) == lines.end())
        fmt::print("{}", lines.emplace_back(line));
    }
  } catch (const Error& error) {
    fmt::print("  none: {}\n", error.what());
  }
  rlimit locked{};
  getrlimit(RLIMIT_MEMLOCK, &locked);
  fmt::print("  locked memory: {}\n",
             locked.rlim_cur == RLIM_INFINITY ? "unlimited" : format_bytes(locked.rlim_cur));
  fmt::print("\nTransports\n  within a host: {}\n", settings.transport == TransportChoice::automatic
                                                        ? "shared memory"
                                                        : "libfabric, as SIDELANE_TRANSPORT asks");
  for (std::size_t turn = 0; turn < std::max<std::size_t>(split(settings.interface, ",").size(), 1); ++turn)
    fmt::print("  between hosts: {}\n",
               or_why_not([&] { return chosen_device(with_one_interface(settings, turn)); }));
}

void show_cores(const Settings& settings, const HostCores& cores) {
  const bool has_spare = CPU_COUNT(&cores.spare) > 0;
  fmt::print("\nCores\n  this process: {}\n  spare in its job: {}\n", format_cores(cores.own),
             has_spare ? format_cores(cores.spare) : "none");
  if (settings.cores == CoreChoice::inherit)
    return fmt::print("  the engine would keep to the rank's, as SIDELANE_CORES asks\n");
  fmt::print("  an engine thread would run on {}, {}\n", format_cores(cores.for_thread()),
             has_spare ? "the rank's and the nearest spare ones" : "the rank's own, as none is spare");
}

void show_engines(const Settings& settings) {
  fmt::print("\nEngine\n  would run as: {}, {}\n", name(settings.engine),
             settings.engine == Placement::thread ? "the default, which needs no set-up"
                                                  : "as SIDELANE_ENGINE asks");
  int scope = 0;
  std::ifstream("/proc/sys/kernel/yama/ptrace_scope") >> scope;
  fmt::print("  node daemon: {}{}\n", daemon_program(),
             scope >= 2 ? ", which kernel.yama.ptrace_scope keeps from a rank's memory" : "");
  fmt::print("  DPU: {}\n", or_why_not([&] {
               return dpu_addresses(settings.dpu, with_one_interface(settings, 0).interface)[0].text();
             }));
  fmt::print("  key: {}\n", or_why_not([&] {
               const std::filesystem::path file = Key::path_for(settings.key_file);
               Key::load(file);
               return file.string();
             }));
}

}  // namespace

void show_info() {
  const Bootstrap alone = Bootstrap::alone();
  const Configuration settings = agree_on_settings(alone);
  fmt::print("Sidelane {} on {}\n\n", SIDELANE_VERSION, host_name());
  show_settings();
  show_network(settings);
  show_cores(settings, HostCores(HostMap(alone)));
  show_engines(settings);
}

}  // namespace sidelane::cli
