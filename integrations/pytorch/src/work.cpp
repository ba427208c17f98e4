#include "work.hpp"

#include <ATen/record_function.h>

namespace sidelane::pytorch {

// c10d::Work knows how to show PyTorch's profiler a range that ends on another thread.
class Operation::ProfiledRange : public c10d::Work {
 public:
  explicit ProfiledRange(const Plan& plan)
      : c10d::Work(plan.rank, plan.kind, (std::string("sidelane:") + plan.name).c_str(),
                   plan.subject.defined() ? Tensors{plan.subject} : Tensors()) {}
  using c10d::Work::finish;
};

Operation::Operation(Plan plan)
    : name(plan.name),
      results(std::move(plan.results)),
      plan_(std::move(plan)),
      range_(at::hasCallbacks() ? std::make_shared<ProfiledRange>(*plan_) : nullptr) {}

void Operation::add(Step step) {
  const std::lock_guard lock(mutex_);
  steps_.push_back(std::move(step));
}

void Operation::set_error(const std::string& cause) {
  const std::lock_guard lock(mutex_);
  attempt([&] { fail(plan_->failure(cause)); });
}

void Operation::run(sidelane_team* team, const Call& call) {
  if (sidelane_run(team, &call) != SIDELANE_OK) set_error(sidelane_last_error());
  end(std::unique_lock(mutex_));
}

// Under the lock. The first error stays. Autograd is not to see the copies, on whichever thread they are
// made.
void Operation::attempt(const std::function<void()>& action) {
  if (error_) return;
  try {
    const at::AutoDispatchBelowADInplaceOrView unrecorded;
    action();
  } catch (const std::exception&) {
    error_ = std::current_exception();
  }
}

Request Operation::current() {
  const std::lock_guard lock(mutex_);
  return steps_.empty() ? nullptr : steps_.front().request;
}

bool Operation::wait(Clock::time_point deadline) {
  while (const Request request = current()) {
    std::int64_t timeout_ns = SIDELANE_FOREVER;
    if (deadline != Clock::time_point::max()) {
      const Clock::time_point now = Clock::now();
      timeout_ns = std::chrono::nanoseconds(std::max(deadline, now) - now).count();
    }
    const sidelane_status status = sidelane_wait(request.get(), timeout_ns);
    if (status == SIDELANE_PENDING) return false;
    end_step(request, status);
  }
  return true;
}

// Requests and tensors are let go of outside the lock: one may run a callback, the other want the
// interpreter.
void Operation::end_step(const Request& request, sidelane_status status) {
  std::list<Step> over;
  std::unique_lock lock(mutex_);
  if (steps_.empty() || steps_.front().request != request) return;  // another thread was first
  const Step& step = steps_.front();
  if (status != SIDELANE_OK) attempt([&] { fail(plan_->failure(sidelane_last_error())); });
  if (step.then) attempt(step.then);
  if (step.gate) attempt([&] { check(sidelane_event_signal(step.gate.get())); });
  do {
    over.splice(over.end(), steps_, steps_.begin());
  } while (error_ && !steps_.empty() && !steps_.front().has_buffers);
  if (steps_.empty()) end(std::move(lock));
}

void Operation::end(std::unique_lock<std::mutex> lock) {
  attempt([&] { plan_->finish(); });
  const std::optional<Plan> over = std::exchange(plan_, std::nullopt);
  const auto future = future_;
  has_ended_ = true;
  lock.unlock();
  if (range_) range_->finish();
  if (future) complete(*future);
}

void Operation::complete(c10::ivalue::Future& future) const {
  error_ ? future.setError(error_) : future.markCompleted(c10::IValue(results));
}

void Operation::follow() {
  if (!has_ended_ && !is_followed_.exchange(true)) advance();
}

void Operation::advance() {
  if (wait(Clock::time_point::min())) return;
  if (const Request request = current())
    on_completion(request, [self = shared_from_this()] { self->advance(); });
}

c10::intrusive_ptr<c10::ivalue::Future> Operation::future() {
  // A callback that waits for this future, as PowerSGD's do, would keep the one that completes it from
  // running.
  if (is_in_callback()) wait(Clock::time_point::max());
  std::unique_lock lock(mutex_);
  if (!future_) {
    future_ = c10::make_intrusive<c10::ivalue::Future>(c10::ListType::ofTensors());
    if (has_ended_) complete(*future_);
  }
  lock.unlock();
  follow();
  return future_;
}

Work::~Work() {
  if (!origin_.is_this_process()) {
    leak(operation_);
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
  TORCH_CHECK(isCompleted(), "sidelane: wait for the work before asking for its result");
  if (const std::exception_ptr error = exception()) std::rethrow_exception(error);
  return operation_->results;
}

bool Work::wait(std::chrono::milliseconds timeout) {
  const bool has_ended = operation().wait(deadline_after(timeout));
  operation_->is_abandoned = !has_ended;
  raise_if_interrupted();
  if (!has_ended)
    fail(
        c10::str(operation_->name, " has not completed within the ", timeout.count(), " ms given to wait()"));
  if (const std::exception_ptr error = exception()) std::rethrow_exception(error);
  return true;
}

}  // namespace sidelane::pytorch
