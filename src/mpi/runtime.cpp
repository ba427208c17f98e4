#include "mpi/runtime.hpp"

#include <unistd.h>
#include <sidelane/calls.hpp>

#include <cstdlib>

#include "api/native_call.hpp"
#include "mpi/interpose/fortran.hpp"
#include "mpi/interpose/loaded_objects.hpp"
#include "mpi/objects/device.hpp"
#include "mpi/trace.hpp"

namespace sidelane::mpi {

using core::Clock;

int handle_error(const char* function, MPI_Comm comm) {
  const MpiError error = current_mpi_error();
  core::say(fmt::format("{}: {}", function, error.what()));
  LIBRARY(MPI_Comm_call_errhandler)(comm, error.error_class());
  return error.error_class();
}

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

void Runtime::start() {
  if (get() != nullptr) return;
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
    stop_instance();
    return MPI_SUCCESS;
  };
  int key = 0;
  LIBRARY(MPI_Comm_create_keyval)(never_copy, on_finalize, &key, nullptr);
  LIBRARY(MPI_Comm_set_attr)(MPI_COMM_SELF, key, nullptr);
  LIBRARY(MPI_Comm_free_keyval)(&key);

  try {
    instance = new Runtime(bootstrap, comm, core::agree_on_settings(bootstrap), Serves::whole_job);
  } catch (const Error& error) {  // which all ranks have, so that they can end in order
    if (bootstrap.rank() == 0) core::say(error.what());
    LIBRARY(MPI_Barrier)(comm);
    LIBRARY(MPI_Finalize)();
    std::exit(EXIT_FAILURE);
  }
}

void Runtime::restart() {
  stop_instance();
  start();
}

void Runtime::stop_instance() {
  if (const std::unique_ptr<Runtime> runtime{instance.exchange(nullptr)}) runtime->stop();
}

Runtime::Runtime(const core::Bootstrap& bootstrap, MPI_Comm own_comm, core::Configuration settings,
                 Serves serves)
    : own_comm_(own_comm), settings_(std::move(settings)), started_at_(Clock::now()) {
  const auto wishes = bootstrap.gather(std::array{!settings_.report.empty(), !settings_.trace.empty()})[0];
  is_reported_ = wishes[0];
  settings_.is_traced = wishes[1];
  if (is_reported_ || settings_.is_traced) counters_.emplace();
  MPI_Comm parent{};
  LIBRARY(MPI_Comm_get_parent)(&parent);
  // A spawned job inherits the setting, and must not write over its parent's report.
  if (parent != MPI_COMM_NULL && settings_.report != "-") settings_.report += fmt::format(".{}", getpid());
  if (parent != MPI_COMM_NULL) settings_.trace += fmt::format(".{}", getpid());
  if (settings_.offload == core::Offload::off) return;

  try {
    context_.emplace(bootstrap, settings_);
  } catch (const Error& error) {
    if (serves == Serves::own_comm) throw;
    if (settings_.strict)
      core::fail(error.status(), "the engine cannot start, and SIDELANE_STRICT is set: {}", error.what());
    if (bootstrap.rank() == 0)
      core::say(fmt::format("running on plain MPI, as the engine cannot start: {}", error.what()));
    return;
  }
  started_at_ = Clock::now();  // starting the engine is not the program's time
  if (serves == Serves::whole_job) {
    communicators_.emplace(*context_);
  } else {
    core::Team& world = context_->world();
    only_communicator_ =
        std::make_shared<Communicator>(core::Team(world.sequence().branch(), world, std::nullopt));
  }
  rename(MPI_COMM_WORLD, "MPI_COMM_WORLD");
  tasks_.emplace(*context_, counters_ ? &*counters_ : nullptr);
}

// Also a barrier: until every rank is here, our engine may have something that another needs. It avoids the
// library where it can, because MPICH over TCP can hang in an MPI_Finalize that closely follows a message.
void Runtime::sum_over_ranks(std::span<std::uint64_t> counters) {
  if (!context_) {
    LIBRARY(MPI_Allreduce)
    (MPI_IN_PLACE, counters.data(), static_cast<int>(counters.size()), MPI_UINT64_T, MPI_SUM, own_comm_);
    return;
  }
  run_own(allreduce(in_place, counters, Op::sum));
}

bool Runtime::run_own(const Call& call) {
  core::Operation own;
  core::describe_native(call, context_->world(), own);
  own.take(context_->world().sequence().next());
  own.may_wait_forever = true;  // a rank may have work left
  context_->post(own, core::ProgressDriver::Caller::waits);
  const auto done = [&] { return !own.pending(); };
  wait({}, done, false);
  if (own.error) core::say(fmt::format("MPI_Finalize: {}", own.error->what()));
  return !own.error;
}

void Runtime::stop() {
  if (tasks_)
    wait(
        {}, [&] { return tasks_->reap_orphans(); }, false);
  Counters totals = counters_.value_or(Counters());
  totals.add(Counters::JobMeasure::run_ns, std::chrono::nanoseconds(Clock::now() - started_at_).count());
  if (context_ && !context_->engine().has_own_core())
    totals.add(Counters::JobMeasure::ranks_sharing_a_core, 1);
  if (context_ && settings_.is_traced)
    write_trace(*context_, settings_.trace, [&](const Call& call) { return run_own(call); });
  if (context_ || counters_) sum_over_ranks(totals.counters());
  if (context_) context_->engine().close();

  int rank = 0;
  JobFacts job{0, context_ ? name(context_->placement()) : "none",
               context_ ? context_->engine().transports() : "none", settings_.verify};
  LIBRARY(MPI_Comm_rank)(own_comm_, &rank);
  LIBRARY(MPI_Comm_size)(own_comm_, &job.ranks);
  LIBRARY(MPI_Comm_free)(&own_comm_);
  if (is_reported_ && rank == 0) write_report(totals, job, settings_.report);
}

void Runtime::adopt(MPI_Comm parent, MPI_Comm created) {
  if (communicators_) communicators_->adopt(parent, created);
}

void Runtime::rename(MPI_Comm comm, const char* name) const {
  const Communicators::Entry* entry = communicators_ ? communicators_->find(comm) : nullptr;
  if (entry != nullptr && (*entry)->team) (*entry)->team->rename(name);
}

void Runtime::notice_new_objects() {
  const std::uint64_t count = load_count();
  if (count == objects_seen_.load(std::memory_order_acquire)) return;
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  redirect_fortran_bindings(Redirect::request_functions);
  look_for_device_driver();
  objects_seen_.store(count, std::memory_order_release);
}

std::variant<const Communicators::Entry*, Reason> Runtime::find_team(MPI_Comm comm) const {
  if (!context_) return settings_.offload == core::Offload::off ? Reason::offload_off : Reason::no_engine;
  if (only_communicator_) return &only_communicator_;
  const Communicators::Entry* entry = communicators_->find(comm);
  if (entry == nullptr)
    return is_intercommunicator(comm) ? Reason::intercommunicator : Reason::unseen_communicator;
  if (!(*entry)->team) return Reason::other_job;
  return entry;
}

int Runtime::pass_through(const CallSite& site, Reason reason, MPI_Request* request, LibraryCall library) {
  if (!counters_) return library(request);
  counters_->add(site.collective, reason);
  const Clock::time_point began = Clock::now();
  const int result = library(request);
  if (context_ && settings_.is_traced)
    context_->timeline()->add(
        {began, Clock::now(), 0, 0, -1, core::Timeline::Kind::library, site.collective});
  return result;
}

int Runtime::collective(const CallSite& site, const Arguments& arguments, MPI_Request* request,
                        LibraryCall library) {
  if (!counters_ || site.mode != Mode::blocking) return route(site, arguments, request, library);
  const Clock::time_point began = Clock::now();
  const int result = route(site, arguments, request, library);
  counters_->add(site.collective, Counters::Measure::blocking_ns, Clock::now() - began);
  return result;
}

std::optional<Reason> Runtime::reason_against(const CallSite& site, const Arguments& arguments,
                                              const core::Topology& team) const {
  const auto bytes = [&] { return agreed_bytes(site.collective, arguments, team); };
  const std::optional<core::Offloaded> forms =
      settings_.selection.offloaded(site.collective, *team.hosts, bytes);
  if (site.mode == Mode::blocking && forms != core::Offloaded::all) return Reason::blocking;
  if (forms == core::Offloaded::none) return Reason::tuned;
  // One who asks for checks wants them on small calls too.
  const bool is_checked = settings_.verify || settings_.timeout > Clock::duration();
  if (!forms && !is_checked && core::Selection::is_one_small_message(site.collective, *team.hosts, bytes))
    return Reason::small;
  return std::nullopt;
}

// Whatever decides here must be equal on all ranks of the call: never a layout, a kind of memory or a local
// size.
int Runtime::route(const CallSite& site, const Arguments& arguments, MPI_Request* request,
                   LibraryCall library) {
  if (site.comm == MPI_COMM_NULL || site.comm == MPI_Comm{}) return library(request);  // which reports it
  const Clock::time_point began = now();
  const auto found = find_team(site.comm);
  if (const auto* reason = std::get_if<Reason>(&found)) return pass_through(site, *reason, request, library);
  const Communicators::Entry& communicator = *std::get<const Communicators::Entry*>(found);
  const auto decline = [&](Reason reason) {
    communicator->team->sequence().next();  // so that a rank that offloads this call cannot meet our next one
    return pass_through(site, reason, request, library);
  };

  OffloadedRequest* task = nullptr;
  try {
    if (settings_.offload == core::Offload::automatic) {
      if (const auto reason = reason_against(site, arguments, communicator->team->topology()))
        return decline(*reason);
    }
    std::optional<std::pair<Type, Op>> reduction;
    if (traits(site.collective).reduces()) {
      const auto classified = classify_reduction(arguments);
      if (const auto* reason = std::get_if<Reason>(&classified)) return decline(*reason);
      reduction = std::get<0>(classified);
      if (!context_->engine().can_reduce(reduction->first)) return decline(Reason::unusual_reduction);
    }
    if (site.mode != Mode::blocking && request == nullptr) throw MpiError(MPI_ERR_ARG, "request is null");
    notice_new_objects();
    task = &tasks_->acquire();
    task->prepare(site, communicator, arguments, reduction, settings_.verify);
    if (site.mode != Mode::persistent) task->start(began);
  } catch (const std::exception&) {
    if (task != nullptr) tasks_->release(*task);
    return handle_error(site.function, site.comm);
  }
  return hand_over(*task, request, library);
}

int Runtime::hand_over(OffloadedRequest& task, MPI_Request* request, LibraryCall library) {
  int result = task.verifier() != nullptr ? library(task.verifier()->request()) : MPI_SUCCESS;
  if (request != nullptr) {
    *request = task.handle();
    return result;
  }
  wait(
      std::array{&task}, [&] { return task.is_done(); }, false);
  if (const int own = task.deliver(); own != MPI_SUCCESS) task.raise(result = own);
  tasks_->release(task);
  return result;
}

// A probe for a message that never comes is the cheapest call that makes both libraries progress.
void Runtime::poll_library() const {
  int found = 0;
  LIBRARY(MPI_Iprobe)(MPI_ANY_SOURCE, 0, own_comm_, &found, MPI_STATUS_IGNORE);
}

void Runtime::charge(std::span<OffloadedRequest* const> tasks, Clock::time_point since) const {
  if (!counters_) return;
  const Clock::time_point until = Clock::now();
  for (OffloadedRequest* task : tasks) task->attended(since, until, static_cast<int>(tasks.size()));
}

void Runtime::poll(std::span<OffloadedRequest* const> tasks) {
  const Clock::time_point since = now();
  context_->engine().poll();
  poll_library();
  charge(tasks, since);
}

void Runtime::wait(std::span<OffloadedRequest* const> tasks, core::FunctionRef<bool()> done,
                   bool library_has_requests) {
  using namespace std::chrono_literals;
  const Clock::time_point since = now();
  const auto poll = [this] { poll_library(); };
  context_->engine().wait(done, {.longest_sleep = library_has_requests ? 0us : 100us, .when_idle = poll});
  if (!tasks.empty()) tasks[0]->trace(core::Timeline::Kind::wait, since, now());
  charge(tasks, since);
}

}  // namespace sidelane::mpi
