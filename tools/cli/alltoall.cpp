#include <climits>
#include <cstdlib>

#include "cli/commands.hpp"
#include "cli/size_option.hpp"
#include "transport/fabric/discovery.hpp"

namespace sidelane::cli {
namespace {

void check_devices(std::string_view option, const std::vector<std::string>& names) {
  if (names.size() > 2)
    core::reject("{}: {} devices are named, but at most two can be used", option, names.size());
  core::require_devices(option, names);
}

}  // namespace

int alltoall(const AlltoallOptions& options) {
  std::vector<std::string> arguments{"sidelane alltoall"};
  if (!options.bytes.empty()) {
    const std::uint64_t bytes = size_option("--msgsize", options.bytes);
    if (bytes % sizeof(int) != 0)
      core::reject("--msgsize: {} is not a multiple of an int's {} bytes", options.bytes, sizeof(int));
    if (bytes > INT_MAX) core::reject("--msgsize: {} is too large; it must be under 2 GiB", options.bytes);
    arguments.push_back(std::to_string(bytes));
  }
  check_devices("--pf-devices", options.pf_devices);
  check_devices("--rdma-devices", options.rdma_devices);
  const auto& devices = options.rdma_devices.empty() ? options.pf_devices : options.rdma_devices;
  if (!devices.empty()) {
    const std::string names = core::join(std::vector<std::string_view>(devices.begin(), devices.end()), ",");
    setenv("SIDELANE_INTERFACE", names.c_str(), 1);
  }
  return run_for_launcher("alltoall", options.mpi, std::move(arguments));
}

}  // namespace sidelane::cli
