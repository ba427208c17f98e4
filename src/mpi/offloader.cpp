#include "mpi/offloader.hpp"

namespace sidelane::mpi {

// MPI never matches a blocking collective with a nonblocking one.
Offloader::Offloader(const core::Bootstrap& bootstrap, const core::Configuration& settings, MPI_Comm own_comm,
                     Reporter& reporter, bool any_host_has_rdma)
    : context(bootstrap, settings, core::Matching::by_form),
      requests(context, reporter.counters()),
      waiter(context, own_comm, reporter),
      has_rdma(any_host_has_rdma),
      is_on_slower_network(has_rdma && context.engine().is_over_tcp() &&
                           context.engine().hosts().count() > 1 && settings.provider.empty()) {}

}  // namespace sidelane::mpi
