#include "base/host_resources.hpp"

#include <glob.h>
#include <sys/resource.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <vector>

#include "base/error.hpp"

namespace sidelane::core {
namespace {

std::vector<std::string> find_files(const std::string& pattern) {
  glob_t found{};
  std::vector<std::string> paths;
  if (glob(pattern.c_str(), GLOB_BRACE | GLOB_NOSORT, nullptr, &found) == 0)
    paths.assign(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  return paths;
}

}  // namespace

bool has_file(const char* pattern) { return !find_files(pattern).empty(); }

// Many Ethernet cards show as RDMA devices with their ports down, and a container sees all of its host's.
bool has_rdma_link(const std::string& root) {
  if (!find_files(root + "/sys/class/cxi/*").empty()) return true;
  if (find_files(root + "/dev/{infiniband/uverbs*,hfi1*}").empty()) return false;
  const std::vector<std::string> ports = find_files(root + "/sys/class/infiniband/*/ports/*/state");
  return std::any_of(ports.begin(), ports.end(), [](const std::string& path) {
    constexpr int active = 4;
    int state = 0;
    std::ifstream(path) >> state;
    return state == active;
  });
}

// Each line is "number:controllers:group", with no controllers in version 2. A group's ancestors limit it
// too, and a container may see its own as the root.
double processor_quota() {
  double cores = HUGE_VAL;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const bool is_unified = line.starts_with("0::");
    if (!is_unified && line.find(":cpu:") == std::string::npos && line.find(":cpu,") == std::string::npos)
      continue;
    std::filesystem::path group = line.substr(line.find(':', line.find(':') + 1) + 1);
    for (bool is_root = false; !is_root; group = group.parent_path()) {
      is_root = !group.has_relative_path();
      const std::string prefix =
          fmt::format("/sys/fs/cgroup{}{}/cpu.", is_unified ? "" : "/cpu", group.string());
      double time = 0;
      double period = 0;
      std::ifstream(prefix + (is_unified ? "max" : "cfs_quota_us")) >> time >> period;
      if (!is_unified) std::ifstream(prefix + "cfs_period_us") >> period;
      if (time > 0 && period > 0) cores = std::min(cores, time / period);
    }
  }
  return cores;
}

void reserve_descriptors(std::size_t count) {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) fail_system_call("getrlimit");
  limit.rlim_cur += std::min<rlim_t>(count, limit.rlim_max - limit.rlim_cur);
  if (setrlimit(RLIMIT_NOFILE, &limit) != 0) fail_system_call("setrlimit");
  const std::size_t open = find_files("/proc/self/fd/*").size();
  if (open + count > limit.rlim_cur) {
    fail(SIDELANE_UNAVAILABLE,
         "it may need {} descriptors beside the {} that are open, but the limit is {} (see ulimit -Hn)",
         count, open, limit.rlim_cur);
  }
}

}  // namespace sidelane::core
