// PyTorch's handles of operations.
#pragma once

#include "interpreter.hpp"
#include "mailbox.hpp"
#include "queued_call.hpp"

namespace sidelane::pytorch {

using WorkHandle = c10::intrusive_ptr<c10d::Work>;

class Work : public c10d::Work {
 public:
  // `queued` is null unless this is an asynchronous collective.
  Work(int rank, c10d::OpType kind, std::uint64_t number, std::shared_ptr<Operation> operation, Lists results,
       c10::intrusive_ptr<QueuedCall> queued = {});
  ~Work() override;

  bool isCompleted() override;
  bool isSuccess() const override { return !exception(); }
  std::exception_ptr exception() const override { return operation_->error(); }
  int sourceRank() const override;
  Tensors result() override;
  bool wait(Timeout timeout) override;
  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override;
  std::uint64_t getSequencenumber() const override { return number_; }

 protected:
  [[nodiscard]] Operation& operation() const;
  // Throws unless the operation has succeeded by then. `timeout` is for the message.
  void wait_until(Clock::time_point deadline, Timeout timeout);

 private:
  bool have_callbacks_run(Clock::time_point deadline);

  std::uint64_t number_;
  std::shared_ptr<Operation> operation_;
  Lists results_;
  c10::intrusive_ptr<QueuedCall> queued_;
  c10::intrusive_ptr<c10::ivalue::Future> future_;  // under c10d::Work's mutex
  bool is_future_queued_ = false;
  Origin origin_;
};

// Of a send or a receive. Its time runs from wait(), so the engine does not time it.
class MessageWork final : public Work {
 public:
  MessageWork(int rank, c10d::OpType kind, std::uint64_t number, std::shared_ptr<Operation> operation,
              Lists results, Timeout timeout)
      : Work(rank, kind, number, std::move(operation), std::move(results)), timeout_(timeout) {}

  void set_receive(std::weak_ptr<Mailbox> mailbox, Mailbox::Wish wish);
  bool wait(Timeout timeout) override;

 private:
  Timeout timeout_;
  std::weak_ptr<Mailbox> mailbox_;
  Mailbox::Wish wish_;
};

}  // namespace sidelane::pytorch
