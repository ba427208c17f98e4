// A way to run a team's blocking collectives. A team has a short list of them, and the first that takes a
// call runs it. Nonblocking and persistent calls always go to the executor.
#pragma once

#include "engine/progress_driver.hpp"

namespace sidelane::core {

class CollectiveBackend {
 public:
  enum class Kind { shared_memory, hierarchical, executor };

  virtual ~CollectiveBackend() = default;

  [[nodiscard]] virtual Kind kind() const = 0;
  // Asked of all ranks for the same calls, and all must answer alike.
  virtual bool takes(const Descriptor& call, const WaitPolicy& policy) = 0;
  // Returns when this rank's part is done, or throws why it failed. What the policy's callback throws ends
  // the call too, and fails it on the peers.
  virtual void run(Operation& call, const WaitPolicy& policy) = 0;
  // A size by which to compare the call's time with other calls', equal on all ranks.
  [[nodiscard]] virtual std::uint64_t expected_bytes(const Shape& shape) const {
    return shape.agreed_bytes();
  }
  // This rank makes the call in another way. Peers that wait for it here can then tell.
  virtual void skip(SequenceNumber /*sequence*/) {}
};

// Takes any call, and has the engine run its schedule.
class ExecutorBackend final : public CollectiveBackend {
 public:
  explicit ExecutorBackend(ProgressDriver& engine) : engine_(engine) {}

  [[nodiscard]] Kind kind() const override { return Kind::executor; }
  bool takes(const Descriptor& /*call*/, const WaitPolicy& /*policy*/) override { return true; }
  void run(Operation& call, const WaitPolicy& policy) override;
  // In place of run(): tells the peers why this rank cannot take part.
  void refuse(Operation& call, const Error& error);

 private:
  ProgressDriver& engine_;
};

}  // namespace sidelane::core
