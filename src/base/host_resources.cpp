#include "base/host_resources.hpp"

#include <glob.h>
#include <sys/resource.h>

#include <algorithm>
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
