#include "mpi/progress/start_observer.hpp"

#include "bootstrap/cores.hpp"
#include "mpi/objects/device.hpp"
#include "mpi/progress/thread_level.hpp"

namespace sidelane::mpi {
namespace {

using core::Progress;

void report_missing_progress(const core::Bootstrap& bootstrap, bool is_strict, int rank) {
  const std::string message = fmt::format(
      "SIDELANE_PROGRESS=on has no effect on rank {}, where the MPI library does not run at "
      "MPI_THREAD_MULTIPLE",
      rank);
  if (is_strict) core::fail(SIDELANE_UNAVAILABLE, "{}, and SIDELANE_STRICT is set", message);
  if (bootstrap.rank() == 0) core::say(message);
}

bool has_gpu_runtime(const core::Settings& settings) {
  return settings.buffers != core::Buffers::host && !Devices::survey().empty();
}

}  // namespace

bool wants_progress(const core::Settings& settings) {
  if (settings.progress == Progress::off || ThreadLevel::of_library() != MPI_THREAD_MULTIPLE) return false;
  if (settings.progress == Progress::on) return true;
  // A library may need the GPU's context to be current in the thread that polls it.
  return settings.offload != core::Offload::off && !has_gpu_runtime(settings);
}

std::unique_ptr<Observer> start_observer(const core::Bootstrap& bootstrap, const core::Settings& settings,
                                         const JobSurvey& job, Reporter& reporter, Offloader* offloader) {
  if (settings.progress == Progress::on && job.first_without_progress)
    report_missing_progress(bootstrap, settings.strict, *job.first_without_progress);
  if (reporter.profile() == nullptr && !job.any_has_progress) return nullptr;

  const core::HostMap where(bootstrap);
  const core::HostCores host(where);
  ProgressThread::Cores cores;
  if (settings.cores == core::CoreChoice::automatic)
    cores = {host.for_thread(), CPU_COUNT(&host.spare) >= std::ssize(where.members)};
  // Polling must never land on the rank's own cores.
  if (cores.is_own) cores.allowed = core::spare_cores(host.for_thread(), {&host.own, 1});

  std::unique_ptr<Profiler> profiler;
  if (reporter.profile() != nullptr) {
    profiler = std::make_unique<Profiler>(
        *reporter.profile(),
        Profiler::Surroundings{offloader != nullptr ? &offloader->communicators : nullptr,
                               where.hosts.count() > 1, cores.is_own, has_gpu_runtime(settings)});
    reporter.restart_clock();
  }
  std::unique_ptr<ProgressThread> thread;
  try {
    if (wants_progress(settings)) thread = std::make_unique<ProgressThread>(cores);
  } catch (const std::exception& error) {
    core::say(fmt::format("rank {} runs without background progress: {}", bootstrap.rank(), error.what()));
  }
  if (!thread && !profiler) return nullptr;
  return std::make_unique<Observer>(std::move(thread), std::move(profiler),
                                    ThreadLevel::of_program() == MPI_THREAD_MULTIPLE);
}

}  // namespace sidelane::mpi
