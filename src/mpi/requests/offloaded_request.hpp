// One offloaded MPI call, from its arguments to its completion.
#pragma once

#include "mpi/describe.hpp"
#include "mpi/objects/communicators.hpp"
#include "mpi/requests/verifier.hpp"

namespace sidelane::mpi {

// Tells the user why `call` has failed, from the exception being handled. Returns its MPI class.
int report_failure(const char* function, const core::Operation& call);
// The status of the last one on this thread, which says more than its error class.
sidelane_status last_failure();

class OffloadedRequest {
 public:
  OffloadedRequest(core::Context& context, core::Meter& meter, MPI_Request handle)
      : context_(context), meter_(meter), handle_(handle) {}

  void prepare(const CallSite& site, const Communicators::Entry& communicator, const Arguments& arguments,
               std::pair<Type, Op> reduction, bool verify);
  // `began` is when the program's call did.
  void start(core::Clock::time_point began);
  [[nodiscard]] bool is_done() { return !operation_.pending() && (!verifier_ || verifier_->is_done()); }
  // Of a request that is done: brings the results to the program. It may be called again, and returns the
  // same.
  int deliver();
  void raise(int error_class) const { communicator_->raise(site_.comm, error_class); }
  void await() { operation_.awaited.store(true, std::memory_order_relaxed); }
  void deactivate() { active_ = false; }
  // Lets go of all that the call refers to.
  void clear();

  void count_wait(const core::Meter::Wait& wait) { meter_.count_wait(operation_, times_, wait); }

  [[nodiscard]] const core::Operation& operation() const { return operation_; }
  [[nodiscard]] MPI_Request handle() const { return handle_; }
  [[nodiscard]] bool is_active() const { return active_; }
  [[nodiscard]] bool is_persistent() const { return site_.mode == Mode::persistent; }
  [[nodiscard]] Verifier* verifier() const { return verifier_.get(); }

 private:
  core::Context& context_;
  core::Meter& meter_;
  MPI_Request handle_;
  CallSite site_{};
  Communicators::Entry communicator_;
  core::Sequence starts_;  // of a persistent call, which ranks may start in different orders
  core::Operation operation_;
  BoundBuffers buffers_;
  std::unique_ptr<Verifier> verifier_;
  bool active_ = false;
  std::optional<int> result_;
  core::Meter::Times times_;
};

}  // namespace sidelane::mpi
