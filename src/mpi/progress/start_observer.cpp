#include "mpi/progress/start_observer.hpp"

#include "bootstrap/cores.hpp"
#include "mpi/objects/device.hpp"
#include "mpi/progress/thread_level.hpp"

namespace sidelane::mpi {
namespace {

using core::Progress;

bool wants_progress(const core::Settings& settings) {
  if (settings.progress == Progress::off || ThreadLevel::of_library() != MPI_THREAD_MULTIPLE) return false;
  if (settings.progress == Progress::on) return true;
  // A library may need the GPU's context to be current in the thread that polls it.
  return settings.offload != core::Offload::off &&
         (settings.buffers == core::Buffers::host || Devices::survey().empty());
}

void report_missing_progress(const core::Bootstrap& bootstrap, bool is_strict, std::ptrdiff_t rank) {
  const std::string message = fmt::format(
      "SIDELANE_PROGRESS=on has no effect on rank {}, where the MPI library does not run at "
      "MPI_THREAD_MULTIPLE",
      rank);
  if (is_strict) core::fail(SIDELANE_UNAVAILABLE, "{}, and SIDELANE_STRICT is set", message);
  if (bootstrap.rank() == 0) core::say(message);
}

}  // namespace

std::unique_ptr<Observer> start_observer(const core::Bootstrap& bootstrap, const core::Settings& settings,
                                         MPI_Comm own_comm, Reporter& reporter, Offloader* offloader) {
  const bool has_progress = wants_progress(settings);
  const std::vector all = bootstrap.gather(static_cast<char>(has_progress));
  const auto lacking = std::find(all.begin(), all.end(), 0);
  if (settings.progress == Progress::on && lacking != all.end())
    report_missing_progress(bootstrap, settings.strict, lacking - all.begin());
  if (reporter.profile() == nullptr && std::none_of(all.begin(), all.end(), std::identity())) return nullptr;

  const core::HostMap where(bootstrap);
  const core::HostCores host(bootstrap, where);
  ProgressThread::Cores cores;
  if (settings.cores == core::CoreChoice::automatic)
    cores = {host.for_thread(), CPU_COUNT(&host.spare) >= std::ssize(where.members)};
  // Polling must never land on the rank's own cores.
  if (cores.is_own) cores.allowed = core::spare_cores(host.for_thread(), {&host.own, 1});

  std::unique_ptr<Profiler> profiler;
  if (reporter.profile() != nullptr) {
    const bool has_engine = offloader != nullptr;
    profiler = std::make_unique<Profiler>(
        *reporter.profile(), LinkSpeeds(bootstrap, where, own_comm),
        Profiler::Surroundings{has_engine ? &offloader->communicators : nullptr,
                               has_engine && offloader->context.engine().has_own_core(), cores.is_own});
    reporter.restart_clock();
  }
  std::unique_ptr<ProgressThread> thread;
  try {
    if (has_progress) thread = std::make_unique<ProgressThread>(own_comm, cores);
  } catch (const std::exception& error) {
    core::say(fmt::format("rank {} runs without background progress: {}", bootstrap.rank(), error.what()));
  }
  if (!thread && !profiler) return nullptr;
  return std::make_unique<Observer>(std::move(thread), std::move(profiler),
                                    ThreadLevel::of_program() == MPI_THREAD_MULTIPLE, cores.is_own);
}

}  // namespace sidelane::mpi
