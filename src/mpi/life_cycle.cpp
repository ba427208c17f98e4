#include "mpi/life_cycle.hpp"

#include <cstdlib>

#include "mpi/interpose/fortran.hpp"

namespace sidelane::mpi {

void LifeCycle::start() {
  if (runtime() != nullptr) return;
  redirect_fortran_bindings(Redirect::everything);
  int level = 0;
  LIBRARY(MPI_Query_thread)(&level);
  OptionalMutex::is_needed = level == MPI_THREAD_MULTIPLE;
  MPI_Comm comm{};
  LIBRARY(MPI_Comm_dup)(MPI_COMM_WORLD, &comm);
  const core::Bootstrap bootstrap = bootstrap_over(comm);

  // MPI_Finalize deletes MPI_COMM_SELF's attributes first, newest first. Libraries such as PETSc and HDF5
  // still communicate from theirs, so ours is set before any other and we stop when it goes.
  const auto on_finalize = [](MPI_Comm, int, void*, void*) {
    stop();
    return MPI_SUCCESS;
  };
  int key = 0;
  LIBRARY(MPI_Comm_create_keyval)(never_copy, on_finalize, &key, nullptr);
  LIBRARY(MPI_Comm_set_attr)(MPI_COMM_SELF, key, nullptr);
  LIBRARY(MPI_Comm_free_keyval)(&key);

  try {
    instance = new Runtime(bootstrap, comm, core::agree_on_settings(bootstrap), Runtime::Serves::whole_job);
  } catch (const Error& error) {  // which all ranks have, so that they can end in order
    if (bootstrap.rank() == 0) core::say(error.what());
    LIBRARY(MPI_Barrier)(comm);
    LIBRARY(MPI_Finalize)();
    std::exit(EXIT_FAILURE);
  }
}

void LifeCycle::restart() {
  stop();
  start();
}

void LifeCycle::stop() {
  if (const std::unique_ptr<Runtime> ended{instance.exchange(nullptr)}) ended->stop();
}

}  // namespace sidelane::mpi
