#include "mpi/reporter.hpp"

#include <unistd.h>

#include "mpi/objects/optional_mutex.hpp"

namespace sidelane::mpi {

Reporter::Reporter(const core::Bootstrap& bootstrap, const core::Configuration& settings)
    : Meter(bootstrap, settings), is_reported_(settings.is_reported) {
  is_verified_ = settings.verify;
  counters_.has_threads = OptionalMutex::is_needed;
  MPI_Comm parent{};
  LIBRARY(MPI_Comm_get_parent)(&parent);
  // A spawned job inherits the settings, and must not write over its parent's files.
  for (std::string* file : {&report_file_, &trace_file_}) {
    if (parent != MPI_COMM_NULL && !file->empty() && *file != "-") *file += fmt::format(".{}", getpid());
  }
}

void Reporter::add_profile() {
  if (!is_reported_) return;
  profile_ = std::make_unique<Profile>();
  profile_->has_threads = counters_.has_threads;
}

void Reporter::finish_without_engine(MPI_Comm comm) {
  const auto reduce = [&](const Call& call) {
    MPI_Op op = call.op == SIDELANE_SUM ? MPI_SUM : call.op == SIDELANE_MIN ? MPI_MIN : MPI_MAX;
    return LIBRARY(MPI_Allreduce)(MPI_IN_PLACE, const_cast<void*>(call.receive.data),
                                  static_cast<int>(call.receive.count), MPI_UINT64_T, op,
                                  comm) == MPI_SUCCESS;
  };
  if (is_on()) finish(nullptr, reduce);
}

}  // namespace sidelane::mpi
