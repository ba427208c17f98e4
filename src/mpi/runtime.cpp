#include "mpi/runtime.hpp"

#include "mpi/progress/start_observer.hpp"
#include "mpi/ucx_finalize.hpp"

namespace sidelane::mpi {

core::Bootstrap bootstrap_over(MPI_Comm comm) {
  int rank = 0;
  int size = 0;
  LIBRARY(MPI_Comm_rank)(comm, &rank);
  LIBRARY(MPI_Comm_size)(comm, &size);
  return {rank, size, [comm](const void* mine, void* all, std::size_t bytes) {
            const auto count = static_cast<int>(bytes);
            check(LIBRARY(MPI_Allgather)(mine, count, MPI_BYTE, all, count, MPI_BYTE, comm),
                  "gather at start-up");
          }};
}

int never_copy(MPI_Comm, int, void*, void*, void*, int* copied) {
  *copied = 0;
  return MPI_SUCCESS;
}

Runtime::Runtime(const core::Bootstrap& bootstrap, MPI_Comm own_comm, core::Configuration settings,
                 Serves serves, core::FunctionRef<void()> precondition)
    : own_comm_(own_comm),
      serves_(serves),
      settings_(std::move(settings)),
      job_(bootstrap, settings_, serves == Serves::whole_job, precondition),
      reporter_(bootstrap, settings_),
      offloader_(start_engine(bootstrap)),
      router_(settings_, reporter_, offloader_.get(), !job_.gpu_user.empty()) {
  if (serves != Serves::whole_job) return;
  reporter_.add_profile();
  observer_ = start_observer(bootstrap, settings_, job_, reporter_, offloader_.get());
}

// A rank cannot know where the others' buffers are, and the library moves GPU memory far better than we can.
void Runtime::leave_to_gpu_aware_library(const core::Bootstrap& bootstrap) const {
  const std::string cause = fmt::format(
      "it is GPU-aware, and {}. If all buffers of collectives are in host memory, set "
      "SIDELANE_BUFFERS=host",
      job_.gpu_user);
  if (settings_.strict)
    core::fail(SIDELANE_UNAVAILABLE,
               "SIDELANE_STRICT is set, but collectives would be left to the MPI library, as {}", cause);
  if (bootstrap.rank() == 0) core::say(fmt::format("leaving collectives to the MPI library, as {}", cause));
}

std::unique_ptr<Offloader> Runtime::start_engine(const core::Bootstrap& bootstrap) {
  if (settings_.offload == core::Offload::off) return nullptr;
  if (!job_.gpu_user.empty()) {
    leave_to_gpu_aware_library(bootstrap);
    if (!settings_.is_traced) return nullptr;  // the engine keeps the timeline
  }
  std::unique_ptr<Offloader> offloader;
  try {
    if (job_.obstacle) throw Error(*job_.obstacle);
    offloader = std::make_unique<Offloader>(bootstrap, settings_, reporter_, job_.has_rdma);
  } catch (const Error& error) {
    if (serves_ == Serves::own_comm) throw;
    if (settings_.strict)
      core::fail(error.status(), "the engine cannot start, and SIDELANE_STRICT is set: {}", error.what());
    if (bootstrap.rank() == 0)
      core::say(fmt::format("running on plain MPI, as the engine cannot start: {}", error.what()));
    return nullptr;
  }
  if (offloader->context.network() == core::NetworkKind::slower_than_library &&
      settings_.offload != core::Offload::all && bootstrap.rank() == 0) {
    core::say(
        fmt::format("leaving collectives between hosts to the MPI library, as the hosts have RDMA and the "
                    "engine has only {}. SIDELANE_PROVIDER=tcp takes them all the same",
                    offloader->context.engine().transports()));
  }
  reporter_.restart_clock();
  if (serves_ == Serves::whole_job) {
    offloader->communicators.add_predefined();
  } else {
    offloader->communicators.add_whole(own_comm_);
  }
  return offloader;
}

void Runtime::stop() {
  if (observer_) observer_->stop_progress();
  observer_.reset();
  if (offloader_) {
    Waiter& waiter = offloader_->waiter;
    const auto none_is_left = [&] { return offloader_->requests.release_freed(); };
    waiter.wait({}, none_is_left);
    reporter_.finish(&offloader_->context, [&](const Call& call) { return waiter.run_final(call); });
    waiter.library().close();
  } else {
    reporter_.finish_without_engine(own_comm_);
  }
  if (job_.ucx_may_use_tcp) prepare_ucx_for_finalize(own_comm_, serves_ == Serves::whole_job);
  if (offloader_) {
    offloader_->waiter.end_polling();
    offloader_->context.close();
  }
  LIBRARY(MPI_Comm_free)(&own_comm_);
}

}  // namespace sidelane::mpi
