// What exists only while the engine runs.
#pragma once

#include "mpi/progress/waiter.hpp"
#include "mpi/reporter.hpp"
#include "mpi/requests/request_table.hpp"

namespace sidelane::mpi {

struct Offloader {
  // Collective.
  Offloader(const core::Bootstrap& bootstrap, const core::Configuration& settings, core::Meter& meter,
            bool any_host_has_rdma)
      : context(bootstrap, settings, core::Client::mpi, any_host_has_rdma),
        requests(context, meter),
        waiter(context, meter) {
    meter.use_timeline(context.timeline());
  }

  core::Context context;
  Communicators communicators{context};
  RequestTable requests;
  Waiter waiter;
};

}  // namespace sidelane::mpi
