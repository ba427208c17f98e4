// A collective's entry in the queue of the Gloo group. One of Gloo's threads takes it, and sleeps until
// Sidelane has finished the call. PyTorch then does all that it does for a call of Gloo's: it keeps the
// flight recorder, completes the future, and runs its callbacks.
#pragma once

#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>

#include "operation.hpp"

namespace sidelane::pytorch {

using Gloo = c10d::ProcessGroupGloo;
using Queue = std::vector<c10::intrusive_ptr<Gloo::AsyncWork>>;

// Waking one of Gloo's threads costs more than a small call, and nobody waits for a synchronous call's entry.
// So the threads sleep over those, and then take many at once.
class Batching {
 public:
  struct Batch {
    Clock::time_point due;
    std::uint64_t hurries = 0;
  };

  Batch current() const;
  void wait_for(Batch batch);
  // Before anything is queued that somebody may wait for.
  void hurry();

 private:
  std::mutex mutex_;
  std::condition_variable hurried_;
  std::atomic<std::uint64_t> hurries_ = 0;
};

class QueuedCall final : public Gloo::AsyncWork {
 public:
  // Nobody gets the future of a call that is not asynchronous.
  QueuedCall(std::shared_ptr<gloo::Context> context, const Plan& plan, std::uint64_t number, Timeout timeout,
             bool is_async);

  // These come before it is queued. `gate` is an event, which is signalled once `earlier` have finished.
  void stand_for(std::shared_ptr<Operation> operation) { operation_ = std::move(operation); }
  void open_after(Queue earlier, Request gate);
  void join_batch(std::shared_ptr<Batching> batching);

  // The entry whose callbacks this thread may be running. Null if this is not one of Gloo's threads.
  static const QueuedCall* of_this_thread();
  // Whether a barrier has nothing to wait for in `work`.
  static bool is_over(Gloo::AsyncWork& work);

  [[nodiscard]] Operation& operation() const { return *operation_; }
  // Whether the future has completed by then, and its callbacks have run.
  bool finishes_by(Clock::time_point deadline);

  void run() override;
  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override;
  // The flight recorder asks once, on the calling thread, which is then also the one to let go of them.
  // NOLINTNEXTLINE(readability-const-return-type): as PyTorch declares it
  const Tensors getInputTensors() override { return std::move(inputs_); }
  // NOLINTNEXTLINE(readability-const-return-type)
  const Tensors getOutputTensors() override { return std::move(outputs_); }

 private:
  std::shared_ptr<Operation> operation_;
  bool is_async_;
  std::atomic<bool> has_future_ = false;
  Tensors inputs_;
  Tensors outputs_;
  Queue earlier_;
  Request gate_;
  std::shared_ptr<Batching> batching_;
  Batching::Batch batch_;
};

}  // namespace sidelane::pytorch
