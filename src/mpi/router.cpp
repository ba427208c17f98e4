#include "mpi/router.hpp"

#include "mpi/interpose/fortran.hpp"
#include "mpi/interpose/loaded_objects.hpp"
#include "mpi/objects/device.hpp"

namespace sidelane::mpi {

using core::Clock;

int handle_error(const char* function, MPI_Comm comm) {
  const MpiError error = current_mpi_error();
  core::say(fmt::format("{}: {}", function, error.what()));
  LIBRARY(MPI_Comm_call_errhandler)(comm, error.error_class());
  return error.error_class();
}

void Router::notice_new_objects() {
  const std::uint64_t count = load_count();
  if (count == objects_seen_.load(std::memory_order_acquire)) return;
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  redirect_fortran_bindings(Redirect::request_functions);
  look_for_device_driver();
  objects_seen_.store(count, std::memory_order_release);
}

std::variant<const Communicators::Entry*, Reason> Router::find_team(MPI_Comm comm) const {
  if (offloader_ == nullptr)
    return settings_.offload == core::Offload::off ? Reason::offload_off : Reason::no_engine;
  const Communicators::Entry* entry = offloader_->communicators.find(comm);
  if (entry == nullptr)
    return is_intercommunicator(comm) ? Reason::intercommunicator : Reason::unseen_communicator;
  if (!(*entry)->team) return Reason::other_job;
  return entry;
}

int Router::pass_through(const CallSite& site, Reason reason, MPI_Request* request, LibraryCall library) {
  if (reporter_.counters() == nullptr) return library(request);
  reporter_.counters()->add(site.collective, reason);
  const Clock::time_point began = Clock::now();
  const int result = library(request);
  if (offloader_ != nullptr && settings_.is_traced)
    offloader_->context.timeline()->add(
        {began, Clock::now(), 0, 0, -1, core::Timeline::Kind::library, site.collective});
  return result;
}

int Router::collective(const CallSite& site, const Arguments& arguments, MPI_Request* request,
                       LibraryCall library) {
  if (reporter_.counters() == nullptr || site.mode != Mode::blocking)
    return route(site, arguments, request, library);
  const Clock::time_point began = Clock::now();
  const int result = route(site, arguments, request, library);
  reporter_.counters()->add(site.collective, Counters::Measure::blocking_ns, Clock::now() - began);
  return result;
}

std::optional<Reason> Router::reason_against(const CallSite& site, const Arguments& arguments,
                                             const core::Topology& team) const {
  const auto bytes = [&] { return agreed_bytes(site.collective, arguments, team); };
  const std::optional<core::Offloaded> forms =
      settings_.selection.offloaded(site.collective, *team.hosts, bytes);
  if (site.mode == Mode::blocking && forms != core::Offloaded::all) return Reason::blocking;
  if (forms == core::Offloaded::none) return Reason::tuned;
  // One who asks to verify results wants that for small calls too.
  if (!forms && !settings_.verify &&
      core::Selection::is_one_small_message(site.collective, *team.hosts, bytes))
    return Reason::small;
  return std::nullopt;
}

// Whatever decides here must be equal on all ranks of the call: never a layout, a kind of memory or a local
// size.
int Router::route(const CallSite& site, const Arguments& arguments, MPI_Request* request,
                  LibraryCall library) {
  if (site.comm == MPI_COMM_NULL || site.comm == MPI_Comm{}) return library(request);  // which reports it
  const Clock::time_point began = reporter_.now();
  const auto found = find_team(site.comm);
  if (const auto* reason = std::get_if<Reason>(&found)) return pass_through(site, *reason, request, library);
  const Communicators::Entry& communicator = *std::get<const Communicators::Entry*>(found);
  const auto decline = [&](Reason reason) {
    communicator->team->sequence().next();  // so that a rank that offloads this call cannot meet our next one
    return pass_through(site, reason, request, library);
  };

  OffloadedRequest* offloaded = nullptr;
  try {
    if (settings_.offload != core::Offload::all) {
      if (const auto reason = reason_against(site, arguments, communicator->team->topology()))
        return decline(*reason);
    }
    std::optional<std::pair<Type, Op>> reduction;
    if (traits(site.collective).reduces()) {
      const auto classified = classify_reduction(arguments);
      if (const auto* reason = std::get_if<Reason>(&classified)) return decline(*reason);
      reduction = std::get<0>(classified);
      if (!offloader_->context.engine().can_reduce(reduction->first))
        return decline(Reason::unusual_reduction);
    }
    if (site.mode != Mode::blocking && request == nullptr) throw MpiError(MPI_ERR_ARG, "request is null");
    notice_new_objects();
    offloaded = &offloader_->requests.acquire();
    offloaded->prepare(site, communicator, arguments, reduction, settings_.verify);
    if (site.mode != Mode::persistent) offloaded->start(began);
  } catch (const std::exception&) {
    if (offloaded != nullptr) offloader_->requests.release(*offloaded);
    return handle_error(site.function, site.comm);
  }
  return return_or_wait(*offloaded, request, library);
}

int Router::return_or_wait(OffloadedRequest& offloaded, MPI_Request* request, LibraryCall library) {
  int result = offloaded.verifier() != nullptr ? library(offloaded.verifier()->request()) : MPI_SUCCESS;
  if (request != nullptr) {
    *request = offloaded.handle();
    return result;
  }
  offloader_->waiter.wait(
      std::array{&offloaded}, [&] { return offloaded.is_done(); }, false);
  if (const int own = offloaded.deliver(); own != MPI_SUCCESS) offloaded.raise(result = own);
  offloader_->requests.release(offloaded);
  return result;
}

}  // namespace sidelane::mpi
