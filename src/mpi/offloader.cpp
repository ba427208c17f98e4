#include "mpi/offloader.hpp"

#include <algorithm>

#include "base/host_resources.hpp"

namespace sidelane::mpi {
namespace {

bool any_host_has_rdma(const core::Bootstrap& bootstrap) {
  const std::vector all =
      bootstrap.gather(static_cast<char>(core::has_file("/sys/class/{infiniband,cxi}/*")));
  return std::any_of(all.begin(), all.end(), std::identity());
}

}  // namespace

// MPI never matches a blocking collective with a nonblocking one.
Offloader::Offloader(const core::Bootstrap& bootstrap, const core::Configuration& settings, MPI_Comm own_comm,
                     Reporter& reporter)
    : context(bootstrap, settings, core::Matching::by_form),
      requests(context, reporter.counters()),
      waiter(context, own_comm, reporter),
      has_rdma(any_host_has_rdma(bootstrap)) {}

}  // namespace sidelane::mpi
