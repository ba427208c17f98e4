#include "mpi/router.hpp"

#include "mpi/blocking/blocking_call.hpp"

namespace sidelane::mpi {
namespace {

using core::Clock;

core::CallForm form_of(Mode mode) {
  if (mode == Mode::persistent) return core::CallForm::persistent;
  return mode == Mode::blocking ? core::CallForm::blocking : core::CallForm::nonblocking;
}

Transfer offloaded_transfer(MPI_Comm comm, const core::Operation& call) {
  return {.kind = kind_of(call.shape.collective),
          .bytes = core::Meter::bytes_of(call),
          .comm = comm,
          .ranks = call.team->topology.size(),
          .is_offloaded = true};
}

}  // namespace

int handle_error(const char* function, MPI_Comm comm) {
  const MpiError error = current_mpi_error();
  core::say(fmt::format("{}: {}", function, error.what()));
  LIBRARY(MPI_Comm_call_errhandler)(comm, error.error_class());
  return error.error_class();
}

int Router::fail(const CallSite& site, const core::Operation& call) {
  const int error = report_failure(site.function, call);
  LIBRARY(MPI_Comm_call_errhandler)(site.comm, error);
  return error;
}

Router::Router(const core::Configuration& settings, Reporter& reporter, Offloader* offloader,
               bool may_use_gpus)
    : meter_(reporter),
      offloader_(may_use_gpus ? nullptr : offloader),
      without_offloader_(may_use_gpus ? Reason::gpu_aware_library : Reason::no_engine),
      verifies_(settings.verify) {
  if (settings.offload == core::Offload::off) without_offloader_ = Reason::offload_off;
}

inline Router::Decision Router::decide(const CallSite& site, const Arguments& arguments) const {
  if (offloader_ == nullptr) return {without_offloader_};
  const Communicators::Entry* communicator = offloader_->communicators.find(site.comm);
  if (communicator == nullptr) return {Reason::unseen_communicator};
  const std::optional<core::Team>& team = (*communicator)->team;
  if (!team) return {Reason::other_job};
  const core::Route& route = team->routes().find(site.collective, form_of(site.mode),
                                                 agreed_bytes(site.collective, arguments, team->topology()));
  Decision decision{route.reason, route.runner, communicator};
  if (route.runner != core::Runner::library && traits(site.collective).reduces()) {
    if (const auto reason = classify_reduction(arguments, decision.reduction)) return {*reason};
    if (!offloader_->context.engine().can_reduce(decision.reduction.first))
      return {Reason::unusual_reduction};
  }
  return decision;
}

int Router::route(const CallSite& site, const Arguments& arguments, MPI_Request* request,
                  LibraryCall library) {
  const bool blocks = site.mode == Mode::blocking;
  const Observer::Call observed(blocks ? Observer::if_watching() : Observer::current(), meter_.now());
  Decision decision;
  OffloadedRequest* posted = nullptr;
  try {
    decision = decide(site, arguments);
    if (decision.runner != core::Runner::library && !blocks) {
      if (request == nullptr) throw MpiError(MPI_ERR_ARG, "request is null");
      posted = &post(site, arguments, decision, observed.began());
    }
  } catch (const std::exception&) {
    return handle_error(site.function, site.comm);
  }
  // Outside the try block: the program's error handlers and operations may throw through the library.
  if (decision.runner == core::Runner::library)
    return pass_through(observed, site, arguments, decision.reason, request, library);
  if (posted == nullptr) return run_blocking(observed, site, arguments, decision, library);

  *request = posted->handle();
  offloader_->waiter.library().poll_if_due();
  if (observed.is_timed())
    observed.opened(*request, offloaded_transfer(site.comm, posted->operation()), site.mode);
  return posted->verifier() != nullptr ? library(posted->verifier()->request()) : MPI_SUCCESS;
}

inline int Router::pass_through(const Observer::Call& observed, const CallSite& site,
                                const Arguments& arguments, Reason reason, MPI_Request* request,
                                LibraryCall library) {
  if (!meter_.is_on() && !observed.is_seen()) return library(request);
  if (site.comm == MPI_COMM_NULL || site.comm == MPI_Comm{}) return library(request);  // which reports it
  if (reason == Reason::unseen_communicator && is_intercommunicator(site.comm))
    reason = Reason::intercommunicator;
  const int result = library(request);
  const Clock::time_point ended = meter_.now();
  if (meter_.is_on())
    meter_.count_passed(site.collective, form_of(site.mode), reason, observed.began(), ended);
  if (result != MPI_SUCCESS || !observed.is_seen()) return result;
  if (site.mode != Mode::blocking) {
    observed.opened(*request, collective_transfer(site, arguments), site.mode);
  } else if (observed.is_timed()) {
    observed.count_blocking(collective_transfer(site, arguments), ended);
  }
  return result;
}

int Router::run_blocking(const Observer::Call& observed, const CallSite& site, const Arguments& arguments,
                         const Decision& decision, LibraryCall library) {
  std::optional<BlockingCall> call;
  try {
    call.emplace(*offloader_, site, *decision.communicator);
    call->describe(arguments, decision.reduction, verifies_);
  } catch (const std::exception&) {
    return handle_error(site.function, site.comm);
  }
  try {
    call->run(decision.runner);
  } catch (const std::exception&) {
    return fail(site, call->operation());
  }
  if (verifies_) {
    if (const int result = library(nullptr); result != MPI_SUCCESS) return result;
    call->compare(meter_);
  }
  return finish_blocking(observed, site.comm, call->operation(), meter_.now());
}

void Router::count_blocking(const Observer::Call& observed, MPI_Comm comm, const core::Operation& call,
                            Clock::time_point ended) {
  meter_.count_run(call, observed.began(), ended);
  if (observed.is_timed()) observed.count_blocking(offloaded_transfer(comm, call), ended);
}

OffloadedRequest& Router::post(const CallSite& site, const Arguments& arguments, const Decision& decision,
                               Clock::time_point began) {
  OffloadedRequest& offloaded = offloader_->requests.acquire();
  core::Sequence& sequence = (*decision.communicator)->team->sequence();
  const core::Sequence before = sequence;
  try {
    offloaded.prepare(site, *decision.communicator, arguments, decision.reduction, verifies_);
    if (site.mode != Mode::persistent) offloaded.start(began);
  } catch (...) {
    sequence = before;
    offloader_->requests.release(offloaded);
    throw;
  }
  return offloaded;
}

}  // namespace sidelane::mpi
