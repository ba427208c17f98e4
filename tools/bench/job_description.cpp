#include "bench/job_description.hpp"

#include <dlfcn.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/utsname.h>

#include <filesystem>
#include <fstream>
#include <thread>

#include "base/error.hpp"
#include "base/text.hpp"
#include "bootstrap/cores.hpp"
#include "bootstrap/host_map.hpp"
#include "config/settings.hpp"
#include "mpi/abi/library.hpp"
#include "transport/fabric/library.hpp"

namespace sidelane::bench {
namespace {

std::string processor_name() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    if (line.starts_with("model name")) return std::string(core::trim(line.substr(line.find(':') + 1)));
  }
  return "processor unnamed";
}

// The file tells a vendor's copy from the system's.
std::string libfabric_file() try {
  const core::ProviderStartUp start_up;
  Dl_info found{};
  dladdr(reinterpret_cast<void*>(core::FabricLibrary::get().getinfo), &found);
  return std::filesystem::weakly_canonical(found.dli_fname);
} catch (const Error& error) {
  return fmt::format("none: {}", error.what());
}

std::string given_settings() {
  std::string given;
  for (const core::SettingDeclaration& setting : core::setting_declarations()) {
    if (const char* value = std::getenv(std::string(setting.name).c_str()))
      given += fmt::format(" {}={}", setting.name, core::printable(value));
  }
  return given.empty() ? " the defaults" : given;
}

}  // namespace

std::string library_name() {
  std::string version(MPI_MAX_LIBRARY_VERSION_STRING, '\0');
  int length = 0;
  PMPI_Get_library_version(version.data(), &length);
  return core::join(core::split(core::split(version.c_str(), ",\n").at(0), " \t"), " ");
}

int count_hosts(const core::Bootstrap& job) {
  std::vector<std::uint64_t> hosts = job.gather(std::uint64_t{std::hash<std::string>()(core::host_name())});
  std::ranges::sort(hosts);
  return static_cast<int>(std::unique(hosts.begin(), hosts.end()) - hosts.begin());
}

std::string describe_job(const core::Bootstrap& job, int hosts) {
  if (job.rank() != 0) return {};
  utsname system{};
  uname(&system);
  cpu_set_t cores{};
  sched_getaffinity(0, sizeof cores, &cores);
  rlimit locked{};
  getrlimit(RLIMIT_MEMLOCK, &locked);
  return fmt::format(
      "Sidelane {} with {}; ranks: {}, hosts: {}\n"
      "rank 0: {} {} on {}, {}; cores {} of {}; locked memory {}\nlibfabric: {}\nsettings:{}\n",
      SIDELANE_VERSION, library_name(), job.size(), hosts, system.sysname, system.release, system.machine,
      processor_name(), core::format_cores(cores), std::thread::hardware_concurrency(),
      locked.rlim_cur == RLIM_INFINITY ? "unlimited" : core::format_bytes(locked.rlim_cur), libfabric_file(),
      given_settings());
}

}  // namespace sidelane::bench
