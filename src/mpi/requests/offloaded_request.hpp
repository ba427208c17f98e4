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
  // `counters` is null unless there is to be a report.
  OffloadedRequest(core::Context& context, Counters* counters, MPI_Request handle)
      : context_(context), counters_(counters), handle_(handle) {}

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

  // The program was in a completion call from `from` to `to`, for `requests` requests in all.
  void count_wait(core::Clock::time_point from, core::Clock::time_point to, int requests);

  void trace(core::Timeline::Kind kind, core::Clock::time_point from, core::Clock::time_point to) const;

  [[nodiscard]] MPI_Request handle() const { return handle_; }
  [[nodiscard]] bool is_active() const { return active_; }
  [[nodiscard]] bool is_persistent() const { return site_.mode == Mode::persistent; }
  [[nodiscard]] Verifier* verifier() const { return verifier_.get(); }

 private:
  void count_overlap() const;
  void report_difference(const std::string& difference) const;

  core::Context& context_;
  Counters* counters_;
  MPI_Request handle_;
  CallSite site_{};
  Communicators::Entry communicator_;
  core::Sequence starts_;  // of a persistent call, which ranks may start in different orders
  core::Operation operation_;
  BoundBuffers buffers_;
  std::unique_ptr<Verifier> verifier_;
  bool active_ = false;
  std::optional<int> result_;
  core::Clock::time_point began_;
  core::Clock::duration waited_{};        // its share of the completion calls since then
  core::Clock::time_point hidden_since_;  // moves on by the time that the program spends in completion calls
};

}  // namespace sidelane::mpi
