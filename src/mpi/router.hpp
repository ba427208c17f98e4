// Takes each collective where its team's route table says: to one of Sidelane's back ends, or to the library.
#pragma once

#include "mpi/blocking/fast_path.hpp"
#include "mpi/progress/observer.hpp"

namespace sidelane::mpi {

using LibraryCall = core::FunctionRef<int(MPI_Request*)>;

// Whatever decides must be equal on all ranks of the call: never a layout, a kind of memory or a local size.
// Only an offloaded call takes a number from its team's sequence. So a call that is rejected leaves no trace,
// and neither does one that some ranks make through PMPI.
class Router {
 public:
  // `offloader` is null if offloading is off or the engine could not start.
  Router(const core::Configuration& settings, Reporter& reporter, Offloader* offloader, bool may_use_gpus);

  // `request` is null for a blocking call.
  int route(const CallSite& site, const Arguments& arguments, MPI_Request* request, LibraryCall library);

  // The same for a blocking call, and quicker. The whole fast path is inlined here, where `kind` is a
  // constant.
  template <core::Collective kind>
  [[gnu::flatten, gnu::noinline]] int route_blocking(const CallSite& site, const Arguments& arguments,
                                                     LibraryCall library) {
    FastPath call(kind);
    if (!has_fast_path_ || !call.describe(*offloader_, site, arguments))
      return passes_unseen(kind, site.comm) ? library(nullptr) : route(site, arguments, nullptr, library);
    const Observer::Call observed(Observer::if_watching(), meter_.quick_now());
    try {
      call.run(offloader_->waiter.policy());
    } catch (const std::exception&) {
      return fail(site, call.operation());
    }
    return finish_blocking(observed, site.comm, call.operation(), meter_.quick_now());
  }

 private:
  // No optional members: the processor stalls when it reads back at once what was written in parts.
  struct Decision {
    Reason reason{};  // why the library runs the call, if it does
    core::Runner runner = core::Runner::library;
    const Communicators::Entry* communicator = nullptr;
    std::pair<Type, Op> reduction{};
  };

  // Whether the library has all sizes of a blocking call, and nobody counts or watches it.
  [[nodiscard]] bool passes_unseen(core::Collective kind, MPI_Comm comm) const {
    if (meter_.is_on() || Observer::if_watching() != nullptr) return false;
    if (offloader_ == nullptr) return true;
    const Communicators::Entry* entry = Communicators::find_cached(comm);
    if (entry == nullptr || !(*entry)->team) return false;
    const std::vector<core::Route>& rows = (*entry)->team->routes().rows(kind, core::CallForm::blocking);
    return std::all_of(rows.begin(), rows.end(),
                       [](const core::Route& row) { return row.runner == core::Runner::library; });
  }

  int finish_blocking(const Observer::Call& observed, MPI_Comm comm, const core::Operation& call,
                      core::Clock::time_point ended) {
    offloader_->waiter.library().poll_if_due();
    if (meter_.is_on()) [[unlikely]]
      count_blocking(observed, comm, call, ended);
    return MPI_SUCCESS;
  }

  [[nodiscard]] Decision decide(const CallSite& site, const Arguments& arguments) const;
  int pass_through(const Observer::Call& observed, const CallSite& site, const Arguments& arguments,
                   Reason reason, MPI_Request* request, LibraryCall library);
  int run_blocking(const Observer::Call& observed, const CallSite& site, const Arguments& arguments,
                   const Decision& decision, LibraryCall library);
  OffloadedRequest& post(const CallSite& site, const Arguments& arguments, const Decision& decision,
                         core::Clock::time_point began);
  void count_blocking(const Observer::Call& observed, MPI_Comm comm, const core::Operation& call,
                      core::Clock::time_point ended);
  static int fail(const CallSite& site, const core::Operation& call);

  core::Meter& meter_;
  Offloader* offloader_;
  Reason without_offloader_;
  bool verifies_;
  bool has_fast_path_ = offloader_ != nullptr && !verifies_;  // a verified call runs on copies
};

// Tells the user and the communicator's error handler of the exception being handled. Returns its MPI class.
int handle_error(const char* function, MPI_Comm comm);

}  // namespace sidelane::mpi
