#include "work.hpp"

#include <thread>

namespace sidelane::pytorch {
namespace {

using Future = c10::ivalue::Future;

// As Gloo does, several lists stay apart.
c10::intrusive_ptr<Future> future_for(const Lists& results) {
  const c10::TypePtr list = c10::ListType::ofTensors();
  return c10::make_intrusive<Future>(results.size() > 1 ? c10::ListType::create(list) : list);
}

void complete(Future& future, const Operation& operation, const Lists& results) {
  if (const std::exception_ptr error = operation.error()) {
    stay_if_exiting();
    return future.setError(error);
  }
  future.markCompleted(results.size() > 1 ? c10::IValue(results) : c10::IValue(joined(results)));
}

}  // namespace

Work::Work(int rank, c10d::OpType kind, std::uint64_t number, std::shared_ptr<Operation> operation,
           Lists results, c10::intrusive_ptr<QueuedCall> queued)
    : c10d::Work(rank, kind),
      number_(number),
      operation_(std::move(operation)),
      results_(std::move(results)),
      queued_(std::move(queued)) {}

Work::~Work() {
  if (!origin_.is_this_process()) {
    leak(operation_);
    leak(queued_);
    return;
  }
  try {
    operation_->follow();
  } catch (const std::exception& error) {
    TORCH_WARN(error.what());
  }
}

Operation& Work::operation() const {
  if (!origin_.is_this_process()) fail("a forked process cannot wait for its parent's work");
  return *operation_;
}

int Work::sourceRank() const {
  TORCH_CHECK(operation_->source() >= 0, "sidelane: only a receive that has been matched has a source rank");
  return operation_->source();
}

Tensors Work::result() {
  TORCH_CHECK(operation().wait(Clock::time_point()),
              "sidelane: wait for the work before asking for its result");
  operation_->raise_error();
  return joined(results_);
}

bool Work::have_callbacks_run(Clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  const auto future = future_;
  const bool is_queued = is_future_queued_;
  lock.unlock();
  if (is_queued) return queued_->finishes_by(deadline);
  if (future) future->wait();  // its thread has only to wake
  return true;
}

// A program that has waited for the future may ask before the thread that completed it has moved on.
bool Work::isCompleted() {
  constexpr std::chrono::milliseconds time_to_move_on(10);
  const Unlocked unlocked;
  return operation().wait(Clock::time_point()) && have_callbacks_run(Clock::now() + time_to_move_on);
}

void Work::wait_until(Clock::time_point deadline, Timeout timeout) {
  const bool has_ended = operation().wait(deadline) && have_callbacks_run(deadline);
  operation_->is_abandoned = !has_ended;
  raise_if_interrupted();
  if (!has_ended)
    fail(c10::str("Operation timed out: ", operation_->name, " has not completed within the ",
                  timeout.count(), " ms given to wait()"));
  operation_->raise_error();
  synchronize();
}

bool Work::wait(Timeout timeout) {
  const Unlocked unlocked;
  wait_until(deadline_after(timeout), timeout);
  return true;
}

// A future that a callback asks for has a thread of its own. The callback may wait for it, as PowerSGD's do,
// and all of Gloo's threads may be in such callbacks.
c10::intrusive_ptr<Future> Work::getFuture() {
  operation().follow();
  const std::lock_guard lock(mutex_);
  if (future_) return future_;
  const bool has_ended = operation_->has_ended();
  is_future_queued_ = !has_ended && queued_ && QueuedCall::of_this_thread() == nullptr;
  future_ = is_future_queued_ ? queued_->getFuture() : future_for(results_);
  if (has_ended) {
    complete(*future_, *operation_, results_);
  } else if (!is_future_queued_) {
    std::thread([future = future_, operation = operation_, results = results_] {
      if (operation->sleep(Clock::time_point::max())) complete(*future, *operation, results);
    }).detach();
  }
  return future_;
}

void MessageWork::set_receive(std::weak_ptr<Mailbox> mailbox, Mailbox::Wish wish) {
  mailbox_ = std::move(mailbox);
  wish_ = std::move(wish);
}

// After a time of the caller's own, the receive stays posted, and the caller may wait again.
bool MessageWork::wait(Timeout timeout) {
  const Unlocked unlocked;
  const Timeout limit = timeout == kNoTimeout ? timeout_ : timeout;
  const Clock::time_point deadline = deadline_after(limit);
  const Operation& receive = operation();
  if (const auto mailbox = mailbox_.lock(); mailbox && !mailbox->wait_for_match(wish_, deadline)) {
    raise_if_interrupted();
    if (timeout == kNoTimeout) {
      mailbox->withdraw(&receive, c10::str("Timed out waiting ", limit.count(), "ms: ",
                                           wish_.source ? c10::str("never posted by rank ", *wish_.source)
                                                        : "no rank has sent it anything"));
    }
  }
  wait_until(deadline, limit);
  return true;
}

}  // namespace sidelane::pytorch
