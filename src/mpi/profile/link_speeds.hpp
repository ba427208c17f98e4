// How long the MPI library takes to move data between ranks that are both ready. The report takes the rest of
// a call's time for waiting.
#pragma once

#include "base/system.hpp"
#include "bootstrap/host_map.hpp"
#include "mpi/abi/library.hpp"

namespace sidelane::mpi {

struct LinkSpeed {
  double latency = 0;  // in seconds
  double seconds_per_byte = 0;
};

struct LinkSpeeds {
  // Collective. All ranks exchange messages at the same time, as in a program's halo exchange.
  LinkSpeeds(const core::Bootstrap& bootstrap, const core::HostMap& where, MPI_Comm own_comm);

  LinkSpeed within_host;
  LinkSpeed between_hosts;
  bool has_several_hosts;
};

}  // namespace sidelane::mpi
