// Sends each collective to the engine or to the MPI library.
#pragma once

#include "mpi/progress/waiter.hpp"
#include "mpi/requests/request_table.hpp"

namespace sidelane::mpi {

using LibraryCall = core::FunctionRef<int(MPI_Request*)>;

// What exists only while the engine runs.
struct Offloader {
  Offloader(const core::Bootstrap& bootstrap, const core::Configuration& settings, MPI_Comm own_comm,
            Reporter& reporter)
      : context(bootstrap, settings),
        requests(context, reporter.counters()),
        waiter(context, own_comm, reporter) {}

  core::Context context;
  Communicators communicators{context};
  RequestTable requests;
  Waiter waiter;
};

class Router {
 public:
  // `offloader` is null if offloading is off or the engine could not start.
  Router(const core::Configuration& settings, Reporter& reporter, Offloader* offloader)
      : settings_(settings), reporter_(reporter), offloader_(offloader) {}

  // `request` is null for a blocking call.
  int collective(const CallSite& site, const Arguments& arguments, MPI_Request* request, LibraryCall library);

 private:
  [[nodiscard]] std::variant<const Communicators::Entry*, Reason> find_team(MPI_Comm comm) const;
  int route(const CallSite& site, const Arguments& arguments, MPI_Request* request, LibraryCall library);
  // Under SIDELANE_OFFLOAD=auto.
  [[nodiscard]] std::optional<Reason> reason_against(const CallSite& site, const Arguments& arguments,
                                                     const core::Topology& team) const;
  int pass_through(const CallSite& site, Reason reason, MPI_Request* request, LibraryCall library);
  int return_or_wait(OffloadedRequest& offloaded, MPI_Request* request, LibraryCall library);
  void notice_new_objects();

  const core::Configuration& settings_;
  Reporter& reporter_;
  Offloader* offloader_;
  std::atomic<std::uint64_t> objects_seen_ = 0;
};

// Tells the user and the communicator's error handler of the exception being handled. Returns its MPI class.
int handle_error(const char* function, MPI_Comm comm);

}  // namespace sidelane::mpi
