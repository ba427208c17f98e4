// A call in flight. Whichever thread waits for it takes it to its end. Only if a future is wanted, or nobody
// is left to wait, does the context's thread for callbacks do that, since waking it costs more than a small
// call.
#pragma once

#include <atomic>
#include <list>
#include <mutex>

#include "engine.hpp"
#include "plan.hpp"

namespace sidelane::pytorch {

using Clock = std::chrono::steady_clock;

class Operation : public std::enable_shared_from_this<Operation> {
 public:
  // They end in their order.
  struct Step {
    Request request;
    bool has_buffers = true;  // if not, it is not waited for after an error
    std::function<void()> then;
    Request gate;  // an event that the next step follows: signalled after `then`, and cancelled on an error
  };

  explicit Operation(Plan plan);

  // These three come before the last step has ended.
  void add(Step step);
  void set_source(int rank) { source_ = rank; }
  void set_error(const std::string& cause);
  // In place of any steps.
  void run(sidelane_team* team, const Call& call);

  // False at the deadline, or on Ctrl-C.
  bool wait(Clock::time_point deadline);
  // From now on it ends, and stays alive until then, without anybody's waiting.
  void follow();
  c10::intrusive_ptr<c10::ivalue::Future> future();

  [[nodiscard]] bool has_ended() const { return has_ended_; }
  // Null until it has ended.
  [[nodiscard]] std::exception_ptr error() const { return has_ended_ ? error_ : nullptr; }
  [[nodiscard]] int source() const { return source_; }

  const char* const name;
  const Tensors results;
  std::atomic<bool> is_abandoned =
      false;  // the program has stopped waiting, so shutting down does not either

 private:
  class ProfiledRange;

  Request current();
  void end_step(const Request& request, sidelane_status status);
  void attempt(const std::function<void()>& action);
  void end(std::unique_lock<std::mutex> lock);
  void complete(c10::ivalue::Future& future) const;
  void advance();

  std::mutex mutex_;
  std::optional<Plan> plan_;  // until the end; before the steps, which must end first
  std::list<Step> steps_;
  std::exception_ptr error_;
  std::atomic<bool> has_ended_ = false;
  std::atomic<bool> is_followed_ = false;
  std::atomic<int> source_ = -1;
  c10::intrusive_ptr<c10::ivalue::Future> future_;
  std::shared_ptr<ProfiledRange> range_;
};

// PyTorch's handle of an operation.
class Work : public c10d::Work {
 public:
  Work(int rank, c10d::OpType kind, std::shared_ptr<Operation> operation)
      : c10d::Work(rank, kind), operation_(std::move(operation)) {}
  ~Work() override;

  bool isCompleted() override { return operation().wait(Clock::time_point::min()); }
  bool isSuccess() const override { return !exception(); }
  std::exception_ptr exception() const override { return operation_->error(); }
  int sourceRank() const override;
  Tensors result() override;
  bool wait(std::chrono::milliseconds timeout) override;
  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override { return operation().future(); }

 protected:
  [[nodiscard]] Operation& operation() const;

 private:
  std::shared_ptr<Operation> operation_;
  Origin origin_;
};

// PyTorch's "no timeout" is zero.
inline Clock::time_point deadline_after(std::chrono::milliseconds timeout) {
  constexpr std::chrono::years as_good_as_never(100);
  return timeout <= kNoTimeout || timeout > as_good_as_never ? Clock::time_point::max()
                                                             : Clock::now() + timeout;
}

}  // namespace sidelane::pytorch
