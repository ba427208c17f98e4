#include "mpi/router.hpp"

namespace sidelane::mpi {

using core::Clock;

int handle_error(const char* function, MPI_Comm comm) {
  const MpiError error = current_mpi_error();
  core::say(fmt::format("{}: {}", function, error.what()));
  LIBRARY(MPI_Comm_call_errhandler)(comm, error.error_class());
  return error.error_class();
}

int Router::route_timed(const CallSite& site, const Arguments& arguments, MPI_Request* request,
                        LibraryCall library) {
  const Clock::time_point began = Clock::now();
  int result = MPI_SUCCESS;
  if (PlainCall call; !is_plain(call, site, arguments)) {
    result = route(site, arguments, request, library);
  } else if (result = run_plain(call, site); result == MPI_SUCCESS) {
    count_blocking(call.operation(), began);
  }
  if (site.mode == Mode::blocking)
    reporter_.counters()->add(site.collective, Counters::Measure::blocking_ns, Clock::now() - began);
  return result;
}

inline bool Router::is_left_to_library(const CallSite& site, const Arguments& arguments,
                                       const core::Topology& team, Route& route) const {
  using core::Offloaded;
  const auto because = [&](Reason found) {
    route.reason = found;
    return true;
  };
  if (may_use_gpus_) return because(Reason::gpu_aware_library);
  if (offloader_->is_on_slower_network && team.hosts->count() > 1) return because(Reason::slower_network);
  const bool blocks = site.mode == Mode::blocking;
  if (blocks && settings_.offload == core::Offload::nonblocking) return because(Reason::blocking);
  const auto bytes = [&] { return agreed_bytes(site.collective, arguments, team); };
  if (const auto forms = settings_.table.empty()
                             ? std::nullopt
                             : settings_.selection.offloaded(site.collective, *team.hosts, bytes)) {
    if (forms == Offloaded::all || forms == (blocks ? Offloaded::blocking : Offloaded::nonblocking))
      return false;
    return because(blocks ? Reason::blocking : Reason::tuned);
  }
  if (blocks) {
    // The verifier runs a call as a nonblocking one, which says nothing about the blocking back ends.
    route.is_weighed = true;
    return (settings_.verify || !BlockingCall::may_gain(site.collective, *team.hosts, bytes)) &&
           because(Reason::blocking);
  }
  // One who asks to verify results wants that for small calls too.
  const auto size_of = [](MPI_Datatype type) {
    return std::min<std::int64_t>(Datatypes::get(type).size, INT_MAX);
  };
  return !settings_.verify && is_small_call(site.collective, arguments, team, size_of) &&
         because(Reason::small);
}

inline Router::Route Router::choose(const CallSite& site, const Arguments& arguments) const {
  if (offloader_ == nullptr)
    return {settings_.offload == core::Offload::off ? Reason::offload_off : Reason::no_engine};
  const Communicators::Entry* communicator = offloader_->communicators.find(site.comm);
  if (communicator == nullptr) return {Reason::unseen_communicator};
  const std::optional<core::Team>& team = (*communicator)->team;
  if (!team) return {Reason::other_job};
  Route route;
  if (settings_.offload != core::Offload::all && is_left_to_library(site, arguments, team->topology(), route))
    return route;
  if (traits(site.collective).reduces()) {
    if (const auto reason = classify_reduction(arguments, route.reduction)) return {*reason};
    if (!offloader_->context.engine().can_reduce(route.reduction.first)) return {Reason::unusual_reduction};
  }
  route.communicator = communicator;
  return route;
}

int Router::route(const CallSite& site, const Arguments& arguments, MPI_Request* request,
                  LibraryCall library) {
  const Clock::time_point began = reporter_.now();
  Route chosen;
  OffloadedRequest* offloaded = nullptr;
  try {
    chosen = choose(site, arguments);
    if (chosen.communicator != nullptr && (site.mode != Mode::blocking || settings_.verify)) {
      if (site.mode != Mode::blocking && request == nullptr) throw MpiError(MPI_ERR_ARG, "request is null");
      offloaded = &post(site, arguments, chosen, began);
    }
  } catch (const std::exception&) {
    return handle_error(site.function, site.comm);
  }
  // Outside the try block: the program's error handlers and operations may throw through the library.
  if (offloaded != nullptr) return return_or_wait(*offloaded, request, library);
  return chosen.communicator != nullptr ? run_blocking(site, arguments, chosen, library, began)
                                        : pass_through(site, chosen.reason, request, library);
}

int Router::run_blocking(const CallSite& site, const Arguments& arguments, const Route& route,
                         LibraryCall library, Clock::time_point began) {
  std::optional<BlockingCall> call;
  try {
    call.emplace(*offloader_, site, **route.communicator);
    call->describe(arguments, route.reduction);
  } catch (const std::exception&) {
    return handle_error(site.function, site.comm);
  }
  int result = MPI_SUCCESS;
  const auto succeeds = [&](const auto& step) {
    try {
      step();
    } catch (const std::exception&) {
      result = report_failure(site.function, call->operation());
    }
    return result == MPI_SUCCESS;
  };
  std::optional<Reason> reason;
  if (succeeds([&] {
        if (route.is_weighed) reason = call->weigh();
        if (!reason) call->run();
      })) {
    const int passed = reason ? pass_through(site, *reason, nullptr, library) : MPI_SUCCESS;
    if (!reason && reporter_.counters() != nullptr) count_blocking(call->operation(), began);
    if (succeeds([&] { call->finish(); })) return passed;
  }
  call.reset();  // the handler may free the communicator
  LIBRARY(MPI_Comm_call_errhandler)(site.comm, result);
  return result;
}

void Router::count_blocking(const core::Operation& call, Clock::time_point began) {
  using Measure = Counters::Measure;
  const Clock::time_point ended = Clock::now();
  const core::Collective collective = call.shape.collective;
  const std::uint64_t bytes = std::max(call.shape.send.total(), call.shape.receive.total());
  reporter_.counters()->add(collective, Measure::calls, 1);
  reporter_.counters()->add(collective, Measure::bytes, bytes);
  reporter_.counters()->add(collective, Measure::exposed_ns, ended - began);
  core::Timeline* timeline = offloader_->context.timeline();
  if (timeline == nullptr) return;
  for (const auto kind : {core::Timeline::Kind::operation, core::Timeline::Kind::wait})
    timeline->add({began, ended, call.sequence.number, bytes, -1, kind, collective});
}

int Router::pass_through_counted(const CallSite& site, Reason reason, MPI_Request* request,
                                 LibraryCall library) {
  if (site.comm == MPI_COMM_NULL || site.comm == MPI_Comm{}) return library(request);  // which reports it
  if (reason == Reason::unseen_communicator && is_intercommunicator(site.comm))
    reason = Reason::intercommunicator;
  reporter_.counters()->add(site.collective, reason);
  const Clock::time_point began = Clock::now();
  const int result = library(request);
  if (core::Timeline* timeline = offloader_ != nullptr ? offloader_->context.timeline() : nullptr)
    timeline->add({began, Clock::now(), 0, 0, -1, core::Timeline::Kind::library, site.collective});
  return result;
}

OffloadedRequest& Router::post(const CallSite& site, const Arguments& arguments, const Route& route,
                               Clock::time_point began) {
  OffloadedRequest& offloaded = offloader_->requests.acquire();
  core::Sequence& sequence = (*route.communicator)->team->sequence();
  const core::Sequence before = sequence;
  try {
    offloaded.prepare(site, *route.communicator, arguments, route.reduction, settings_.verify);
    if (site.mode != Mode::persistent) offloaded.start(began);
  } catch (...) {
    sequence = before;
    offloader_->requests.release(offloaded);
    throw;
  }
  return offloaded;
}

int Router::return_or_wait(OffloadedRequest& offloaded, MPI_Request* request, LibraryCall library) {
  int result = offloaded.verifier() != nullptr ? library(offloaded.verifier()->request()) : MPI_SUCCESS;
  if (request != nullptr) {
    *request = offloaded.handle();
    return result;
  }
  offloader_->waiter.wait(std::array{&offloaded}, [&] { return offloaded.is_done(); });
  if (const int own = offloaded.deliver(); own != MPI_SUCCESS) offloaded.raise(result = own);
  offloader_->requests.release(offloaded);
  return result;
}

}  // namespace sidelane::mpi
