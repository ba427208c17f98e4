// Runs a blocking collective as a nonblocking one that is waited for. The other back ends are in
// shm_collectives.
#pragma once

#include "engine/progress_driver.hpp"

namespace sidelane::core {

class ExecutorBackend {
 public:
  explicit ExecutorBackend(ProgressDriver& engine) : engine_(engine) {}

  // Returns when this rank's part is done, or throws why it failed. What the policy's callback throws ends
  // the call too, and fails it on the peers.
  void run(Operation& call, const WaitPolicy& policy);
  // In place of run(): tells the peers why this rank cannot take part.
  void refuse(Operation& call, const Error& error);

 private:
  ProgressDriver& engine_;
};

}  // namespace sidelane::core
