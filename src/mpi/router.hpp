// Sends each collective to the engine or to the MPI library.
#pragma once

#include "mpi/blocking/plain_call.hpp"
#include "mpi/small_call.hpp"

namespace sidelane::mpi {

using LibraryCall = core::FunctionRef<int(MPI_Request*)>;

// Whatever decides must be equal on all ranks of the call: never a layout, a kind of memory or a local size.
// Only an offloaded call takes a number from its team's sequence. So a call that is rejected leaves no trace,
// and neither does one that some ranks make through PMPI.
class Router {
 public:
  // `offloader` is null if offloading is off or the engine could not start.
  Router(const core::Configuration& settings, Reporter& reporter, Offloader* offloader, bool may_use_gpus)
      : settings_(settings), reporter_(reporter), offloader_(offloader), may_use_gpus_(may_use_gpus) {}

  // True if all such calls go to the library and are not counted, so that the caller need not describe them.
  [[nodiscard]] bool passes_all(Mode mode) const {
    return mode == Mode::blocking ? passes_blocking_ : passes_everything_;
  }

  // `request` is null for a blocking call.
  [[gnu::always_inline]] int collective(const CallSite& site, const Arguments& arguments,
                                        MPI_Request* request, LibraryCall library) {
    if (reporter_.counters() != nullptr) return route_timed(site, arguments, request, library);
    if (PlainCall call; is_plain(call, site, arguments)) return run_plain(call, site);
    return is_small(site, arguments) ? library(request) : route(site, arguments, request, library);
  }

 private:
  // No optional members: the processor stalls when it reads back at once what was written in parts.
  struct Route {
    Reason reason{};  // why the library runs the call, if there is no communicator
    const Communicators::Entry* communicator = nullptr;
    std::pair<Type, Op> reduction{};
    bool is_weighed = false;  // a blocking call that no setting has decided
  };

  [[gnu::always_inline]] bool is_plain(PlainCall& call, const CallSite& site, const Arguments& arguments) {
    return site.mode == Mode::blocking && takes_plain_calls_ && call.describe(*offloader_, site, arguments);
  }
  // What route() would find, where it is quick to tell.
  [[gnu::always_inline]] bool is_small(const CallSite& site, const Arguments& arguments) const {
    if (site.mode == Mode::blocking || !passes_small_calls_) return false;
    const Communicators::Entry* communicator = Communicators::find_cached(site.comm);
    const auto cached_size_of = [](MPI_Datatype type) {
      const Datatype* known = Datatypes::find_cached(type);
      return known != nullptr ? std::min<std::int64_t>(known->size, INT_MAX) : INT_MAX;
    };
    return communicator != nullptr && (*communicator)->team &&
           is_small_call(site.collective, arguments, (*communicator)->team->topology(), cached_size_of);
  }
  [[gnu::always_inline]] int run_plain(PlainCall& call, const CallSite& site) {
    int failure = MPI_SUCCESS;
    try {
      call.run(site.collective, offloader_->waiter.policy());
      return MPI_SUCCESS;
    } catch (const std::exception&) {
      failure = report_failure(site.function, call.operation());
    }
    LIBRARY(MPI_Comm_call_errhandler)(site.comm, failure);
    return failure;
  }
  int route_timed(const CallSite& site, const Arguments& arguments, MPI_Request* request,
                  LibraryCall library);
  int route(const CallSite& site, const Arguments& arguments, MPI_Request* request, LibraryCall library);
  [[nodiscard]] Route choose(const CallSite& site, const Arguments& arguments) const;
  // Unless SIDELANE_OFFLOAD is all.
  bool is_left_to_library(const CallSite& site, const Arguments& arguments, const core::Topology& team,
                          Route& route) const;
  int run_blocking(const CallSite& site, const Arguments& arguments, const Route& route, LibraryCall library,
                   core::Clock::time_point began);
  void count_blocking(const core::Operation& call, core::Clock::time_point began);
  int pass_through(const CallSite& site, Reason reason, MPI_Request* request, LibraryCall library) {
    return reporter_.counters() == nullptr ? library(request)
                                           : pass_through_counted(site, reason, request, library);
  }
  int pass_through_counted(const CallSite& site, Reason reason, MPI_Request* request, LibraryCall library);
  OffloadedRequest& post(const CallSite& site, const Arguments& arguments, const Route& route,
                         core::Clock::time_point began);
  int return_or_wait(OffloadedRequest& offloaded, MPI_Request* request, LibraryCall library);

  const core::Configuration& settings_;
  Reporter& reporter_;
  Offloader* offloader_;
  bool may_use_gpus_;  // and the library can reach their memory
  bool passes_everything_ = reporter_.counters() == nullptr && (offloader_ == nullptr || may_use_gpus_);
  bool passes_blocking_ = passes_everything_ || (reporter_.counters() == nullptr &&
                                                 settings_.offload == core::Offload::nonblocking);
  bool passes_small_calls_ =
      settings_.offload != core::Offload::all && !settings_.verify && settings_.table.empty();
  // No setting has a say in a small blocking call on one host.
  bool takes_plain_calls_ = offloader_ != nullptr && !may_use_gpus_ && !settings_.verify &&
                            settings_.table.empty() && settings_.algorithms.empty() &&
                            settings_.offload != core::Offload::nonblocking;
};

// Tells the user and the communicator's error handler of the exception being handled. Returns its MPI class.
int handle_error(const char* function, MPI_Comm comm);

}  // namespace sidelane::mpi
