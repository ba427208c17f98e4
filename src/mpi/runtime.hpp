// The layer's state for one set of ranks, from the engine's start to its end.
#pragma once

#include "mpi/job_survey.hpp"
#include "mpi/progress/observer.hpp"
#include "mpi/router.hpp"

namespace sidelane::mpi {

class Runtime {
 public:
  // The drop-in layer serves the job's communicators. A compatibility library has a runtime for each of its
  // own.
  enum class Serves { whole_job, own_comm };

  // Both are collective. `own_comm` is the runtime's alone, and stop() frees it. If `precondition` throws on
  // any rank, the engine does not start.
  Runtime(const core::Bootstrap& bootstrap, MPI_Comm own_comm, core::Configuration settings, Serves serves,
          core::FunctionRef<void()> precondition);
  void stop();

  Router& router() { return router_; }
  Reporter& reporter() { return reporter_; }
  // Null unless the engine runs.
  Offloader* offloader() { return offloader_.get(); }

 private:
  std::unique_ptr<Offloader> start_engine(const core::Bootstrap& bootstrap);
  void leave_to_gpu_aware_library(const core::Bootstrap& bootstrap) const;

  MPI_Comm own_comm_;
  Serves serves_;
  core::Configuration settings_;
  JobSurvey job_;
  Reporter reporter_;
  std::unique_ptr<Offloader> offloader_;
  Router router_;
  std::unique_ptr<Observer> observer_;
};

core::Bootstrap bootstrap_over(MPI_Comm comm);

// The copy function of an attribute that duplicates do not inherit.
int never_copy(MPI_Comm comm, int key, void* extra, void* value, void* copy, int* copied);

}  // namespace sidelane::mpi
