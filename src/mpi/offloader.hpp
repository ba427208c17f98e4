// What exists only while the engine runs.
#pragma once

#include "mpi/progress/waiter.hpp"
#include "mpi/requests/request_table.hpp"

namespace sidelane::mpi {

struct Offloader {
  // Collective.
  Offloader(const core::Bootstrap& bootstrap, const core::Configuration& settings, MPI_Comm own_comm,
            Reporter& reporter, bool any_host_has_rdma);

  core::Context context;
  Communicators communicators{context};
  RequestTable requests;
  Waiter waiter;
  // Some host has an RDMA device. The library may then use the network in ways that we cannot.
  bool has_rdma;
  // The engine has got only TCP there, which the user has not asked for.
  bool is_on_slower_network;
};

}  // namespace sidelane::mpi
