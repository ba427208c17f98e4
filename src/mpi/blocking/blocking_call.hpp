// Any blocking collective on its way through one of a team's back ends, in the calling thread.
#pragma once

#include "mpi/offloader.hpp"

namespace sidelane::mpi {

class BlockingCall {
 public:
  BlockingCall(Offloader& offloader, const CallSite& site, Communicators::Entry communicator)
      : offloader_(offloader), site_(site), communicator_(std::move(communicator)) {}
  BlockingCall(const BlockingCall&) = delete;
  ~BlockingCall() { buffers_.clear(); }

  // Checks the arguments. It leaves no trace if it throws.
  void describe(const Arguments& arguments, std::pair<Type, Op> reduction, bool verifies) {
    team_.describe(call_, site_.collective);
    buffers_.bind(site_, arguments, reduction, call_, verifies);
    if (verifies) verifier_ = std::make_unique<Verifier>();
  }

  // Throws what the back end does.
  void run(core::Runner runner) {
    call_.float_mode = core::current_float_mode();
    buffers_.stage_input(call_);
    if (verifier_) {
      call_.take(team_.sequence().peek());
      verifier_->begin(offloader_.context, call_);
    }
    offloader_.context.run(team_, runner, offloader_.waiter.policy());
    if (!verifier_) buffers_.deliver_output(call_);
  }

  // Once the library has run a verified call too.
  void compare(core::Meter& meter) {
    offloader_.waiter.wait({}, [&] { return verifier_->is_done(); });
    verifier_->compare(call_, buffers_.receive_copy(), meter);
  }

  [[nodiscard]] const core::Operation& operation() const { return call_; }

 private:
  Offloader& offloader_;
  const CallSite& site_;
  Communicators::Entry communicator_;  // an error handler may free it
  core::Team& team_ = *communicator_->team;
  BoundBuffers& buffers_ = communicator_->blocking_buffers;
  core::Operation& call_ = offloader_.context.blocking_call(team_);
  std::unique_ptr<Verifier> verifier_;
};

}  // namespace sidelane::mpi
