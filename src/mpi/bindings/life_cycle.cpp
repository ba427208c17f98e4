#include "mpi/bindings/life_cycle.hpp"

#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>

#include "base/launcher.hpp"
#include "mpi/interpose/entry_point.hpp"
#include "mpi/progress/thread_level.hpp"
#include "mpi/ucx_finalize.hpp"
#include "transport/fabric/library.hpp"

namespace sidelane::mpi {
namespace {

// Before the ranks can agree on them. A bad value is reported when they do.
core::Settings own_settings() try { return core::Settings::from_environment(); } catch (const Error&) {
  return core::Settings::parse({});
}

// The user has asked for nothing that needs the other ranks.
bool is_opted_out(const core::Settings& settings) {
  return settings.offload == core::Offload::off && settings.progress != core::Progress::on &&
         settings.report.empty() && settings.trace.empty();
}

void report_absence(int rank, bool is_strict) {
  core::say(fmt::format("{} rank {} runs without Sidelane. {}",
                        is_strict ? "SIDELANE_STRICT is set, but" : "running on plain MPI, as", rank,
                        advice_on_absence));
  if (is_strict) LIBRARY(MPI_Abort)(MPI_COMM_WORLD, EXIT_FAILURE);
}

void report_inactive(std::string_view why) {
  const core::Settings settings = own_settings();
  if (settings.offload == core::Offload::off) return;
  if (settings.strict || core::is_first_rank_of_launcher()) core::say(fmt::format("not active, as {}", why));
  if (!settings.strict) return;
  std::fflush(nullptr);
  std::_Exit(EXIT_FAILURE);
}

// A revoked communicator ends only the library's own calls, so ours would wait for ranks that have moved on.
void require_no_fault_tolerance() {
  const auto* is_on = static_cast<const bool*>(find_symbol("ompi_ftmpi_enabled"));
  if (is_on != nullptr && *is_on) core::fail(SIDELANE_UNAVAILABLE, "Open MPI's fault tolerance is on");
}

// For a program none of whose calls came to us.
[[gnu::destructor]] void report_at_exit() {
  const auto ask = reinterpret_cast<decltype(&PMPI_Initialized)>(dlsym(RTLD_DEFAULT, "PMPI_Initialized"));
  int is_initialised = 0;
  if (ask != nullptr && ask(&is_initialised) == MPI_SUCCESS && is_initialised != 0)
    LifeCycle::report_if_bypassed();
}

}  // namespace

void LifeCycle::report_if_bypassed() {
  static constinit std::atomic<bool> is_reported = false;
  if (was_started.load(std::memory_order_relaxed) || is_reported.load(std::memory_order_relaxed) ||
      is_reported.exchange(true))
    return;
  report_inactive(
      "it has not seen MPI_Init: the program uses only MPI sessions, or has the MPI library before Sidelane "
      "in its "
      "link order");
}

bool LifeCycle::insists_on_progress() { return own_settings().progress == core::Progress::on; }

// Open MPI loads the PSM libraries to look for their cards, and unloads them. Each load takes a tenth of a
// second, and libfabric needs the same libraries, so a job that will need it has it loaded first.
void LifeCycle::prepare() try {
  const char* all = std::getenv("OMPI_COMM_WORLD_SIZE");
  const char* here = std::getenv("OMPI_COMM_WORLD_LOCAL_SIZE");
  if (all == nullptr || here == nullptr || std::string_view(all) == here ||
      own_settings().offload == core::Offload::off || !why_library_is_foreign().empty())
    return;
  const core::ProviderStartUp start_up;
  core::FabricLibrary::get();
} catch (const Error&) {
  return;  // start() meets it again, and tells all ranks
}

void LifeCycle::start() {
  if (was_started.exchange(true)) return;
  link_tools();
  if (!why_library_is_foreign().empty()) return report_inactive(why_library_is_foreign());
  const core::Settings settings = own_settings();
  if (is_opted_out(settings)) return;
#ifdef SIDELANE_STANDARD_ABI
  has_early_abi();
#endif
  const Presence presence = settings.check_ranks ? check_presence() : Presence();
  if (presence.absent_rank) {
    if (presence.is_reporter) report_absence(*presence.absent_rank, settings.strict);
    return;
  }
  std::optional<StartUpAlarm> alarm;
  if (!presence.is_known) alarm.emplace(settings.check_ranks);
  start_runtime(alarm);
}

void LifeCycle::start_runtime(std::optional<StartUpAlarm>& alarm) {
  // The progress thread may run our attribute functions, so it is the library's level that counts.
  OptionalMutex::is_needed = ThreadLevel::of_library() == MPI_THREAD_MULTIPLE;
  MPI_Comm comm{};
  LIBRARY(MPI_Comm_dup)(MPI_COMM_WORLD, &comm);
  const core::Bootstrap bootstrap = bootstrap_over(comm);

  // MPI_Finalize deletes attributes newest first. Libraries such as PETSc and HDF5 still communicate from
  // theirs, so ours is set before any other and we stop when it goes.
  const auto on_finalize = [](MPI_Comm, int, void*, void*) {
    stop();
    return MPI_SUCCESS;
  };
  int key = 0;
  LIBRARY(MPI_Comm_create_keyval)(never_copy, on_finalize, &key, nullptr);
  LIBRARY(MPI_Comm_set_attr)(last_finalized_comm(), key, nullptr);
  LIBRARY(MPI_Comm_free_keyval)(&key);

  try {
    core::Configuration settings = core::agree_on_settings(bootstrap);
    alarm.reset();
    instance = new Runtime(bootstrap, comm, std::move(settings), Runtime::Serves::whole_job, [] {
      require_compatible_tools();
      require_no_fault_tolerance();
    });
  } catch (const Error& error) {  // which all ranks have, so that they can end in order
    if (bootstrap.rank() == 0) core::say(error.what());
    LIBRARY(MPI_Barrier)(comm);
    prepare_ucx_for_finalize(comm, true);
    LIBRARY(MPI_Finalize)();
    std::exit(EXIT_FAILURE);
  }
}

void LifeCycle::restart() {
  stop();
  std::optional<StartUpAlarm> no_alarm;
  start_runtime(no_alarm);
}

void LifeCycle::stop() {
  if (const std::unique_ptr<Runtime> ended{instance.exchange(nullptr)}) ended->stop();
}

}  // namespace sidelane::mpi
