// The drop-in layer's state between MPI_Init and MPI_Finalize.
#pragma once

#include <sidelane/calls.hpp>

#include "mpi/requests/request_table.hpp"

namespace sidelane::mpi {

using LibraryCall = core::FunctionRef<int(MPI_Request*)>;

class Runtime {
 public:
  // The drop-in layer serves the job's communicators. A compatibility library has a runtime for each of its
  // own.
  enum class Serves { whole_job, own_comm };

  // Both are collective. `own_comm` is the runtime's alone, and stop() frees it.
  Runtime(const core::Bootstrap& bootstrap, MPI_Comm own_comm, core::Configuration settings, Serves serves);
  void stop();

  // Collective, once the library is initialised.
  static void start();
  // Collective. With no call in flight, starts afresh from the environment. Communicators must be made anew.
  static void restart();
  // Null before and after; everything then goes to the library.
  static Runtime* get() { return instance.load(std::memory_order_acquire); }
  // Null unless the program holds requests of ours.
  static Runtime* with_requests() {
    Runtime* runtime = get();
    return runtime != nullptr && runtime->tasks_ && runtime->tasks_->in_use() ? runtime : nullptr;
  }

  // Runs a collective on the engine or in the library. `request` is null for a blocking one.
  int collective(const CallSite& site, const Arguments& arguments, MPI_Request* request, LibraryCall library);
  void adopt(MPI_Comm parent, MPI_Comm created);
  void rename(MPI_Comm comm, const char* name) const;

  // Null unless the engine runs.
  core::Context* context() { return context_ ? &*context_ : nullptr; }
  RequestTable& tasks() { return *tasks_; }
  // A clock reading if there is a report to keep, else a dummy.
  [[nodiscard]] core::Clock::time_point now() const {
    return counters_ ? core::Clock::now() : core::Clock::time_point();
  }

  // Both advance the engine and the library. The time is charged to `tasks`.
  void poll(std::span<OffloadedRequest* const> tasks);
  // Does not sleep if the library has requests in the same call, since only polling completes those.
  void wait(std::span<OffloadedRequest* const> tasks, core::FunctionRef<bool()> done,
            bool library_has_requests);

 private:
  static void stop_instance();
  bool run_own(const Call& call);
  void sum_over_ranks(std::span<std::uint64_t> counters);

  [[nodiscard]] std::variant<const Communicators::Entry*, Reason> find_team(MPI_Comm comm) const;
  int route(const CallSite& site, const Arguments& arguments, MPI_Request* request, LibraryCall library);
  // Under SIDELANE_OFFLOAD=auto.
  [[nodiscard]] std::optional<Reason> reason_against(const CallSite& site, const Arguments& arguments,
                                                     const core::Topology& team) const;
  int pass_through(const CallSite& site, Reason reason, MPI_Request* request, LibraryCall library);
  int hand_over(OffloadedRequest& task, MPI_Request* request, LibraryCall library);
  void notice_new_objects();
  void poll_library() const;
  void charge(std::span<OffloadedRequest* const> tasks, core::Clock::time_point since) const;

  static inline std::atomic<Runtime*> instance = nullptr;

  MPI_Comm own_comm_;
  core::Configuration settings_;
  bool is_reported_ = false;
  std::optional<Counters> counters_;      // for a report or a trace
  std::optional<core::Context> context_;  // none if offloading is off or the engine could not start
  std::optional<Communicators> communicators_;
  Communicators::Entry only_communicator_;  // in their place, if it serves `own_comm_`
  std::optional<RequestTable> tasks_;
  std::atomic<std::uint64_t> objects_seen_ = 0;
  core::Clock::time_point started_at_;
};

core::Bootstrap bootstrap_over(MPI_Comm comm);

// The copy function of an attribute that duplicates do not inherit.
int never_copy(MPI_Comm comm, int key, void* extra, void* value, void* copy, int* copied);

// Tells the user and the communicator's error handler of the exception being handled. Returns its MPI class.
int handle_error(const char* function, MPI_Comm comm);

}  // namespace sidelane::mpi
