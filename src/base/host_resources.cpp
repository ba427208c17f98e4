#include "base/host_resources.hpp"

#include <glob.h>
#include <sys/resource.h>

#include <algorithm>

#include "base/error.hpp"

namespace sidelane::core {
namespace {

std::size_t count_files(const char* pattern) {
  glob_t found{};
  const std::size_t count =
      glob(pattern, GLOB_BRACE | GLOB_NOSORT, nullptr, &found) == 0 ? found.gl_pathc : 0;
  globfree(&found);
  return count;
}

}  // namespace

bool has_file(const char* pattern) { return count_files(pattern) > 0; }

void reserve_descriptors(std::size_t count) {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) fail_system_call("getrlimit");
  limit.rlim_cur += std::min<rlim_t>(count, limit.rlim_max - limit.rlim_cur);
  if (setrlimit(RLIMIT_NOFILE, &limit) != 0) fail_system_call("setrlimit");
  const std::size_t open = count_files("/proc/self/fd/*");
  if (open + count > limit.rlim_cur) {
    fail(SIDELANE_UNAVAILABLE,
         "it may need {} descriptors beside the {} that are open, but the limit is {} (see ulimit -Hn)",
         count, open, limit.rlim_cur);
  }
}

}  // namespace sidelane::core
