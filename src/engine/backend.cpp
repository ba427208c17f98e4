#include "engine/backend.hpp"

namespace sidelane::core {

void ExecutorBackend::run(Operation& call, const WaitPolicy& policy) {
  call.arm(nullptr, true);
  engine_.post(call, ProgressDriver::Caller::waits);
  try {
    engine_.wait([&] { return !call.pending(); }, policy);
  } catch (...) {
    engine_.cancel(call);
    throw;
  }
  if (call.error) throw Error(*call.error);
}

// An operation inherits the error of the one that it follows.
void ExecutorBackend::refuse(Operation& call, const Error& error) {
  Operation failed;
  failed.error = error;
  call.arm(&failed, true);
  engine_.post(call, ProgressDriver::Caller::waits);
  engine_.wait([&] { return !call.pending(); }, {});
}

}  // namespace sidelane::core
