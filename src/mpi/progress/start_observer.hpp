// Decides whether a rank gets background progress, and where its thread runs.
#pragma once

#include "mpi/offloader.hpp"
#include "mpi/progress/observer.hpp"

namespace sidelane::mpi {

// Collective. Null if this rank has neither progress nor a report. `offloader` may be null.
std::unique_ptr<Observer> start_observer(const core::Bootstrap& bootstrap, const core::Settings& settings,
                                         MPI_Comm own_comm, Reporter& reporter, Offloader* offloader);

}  // namespace sidelane::mpi
