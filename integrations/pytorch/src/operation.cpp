#include "operation.hpp"

#include <ATen/record_function.h>

#include "interpreter.hpp"

namespace sidelane::pytorch {
namespace {

// Programs know Gloo's timeouts by these words.
std::string cause_of(sidelane_status status) {
  return std::string(status == SIDELANE_TIMED_OUT ? "Timed out with " : "") + sidelane_last_error();
}

}  // namespace

Clock::time_point deadline_after(Timeout timeout) {
  constexpr std::chrono::years as_good_as_never(100);
  return timeout <= kNoTimeout || timeout > as_good_as_never ? Clock::time_point::max()
                                                             : Clock::now() + timeout;
}

std::int64_t nanoseconds(Timeout timeout) {
  return deadline_after(timeout) == Clock::time_point::max() ? 0 : std::chrono::nanoseconds(timeout).count();
}

std::int64_t nanoseconds_until(Clock::time_point deadline) {
  if (deadline == Clock::time_point::max()) return SIDELANE_FOREVER;
  const Clock::time_point now = Clock::now();
  return std::chrono::nanoseconds(std::max(deadline, now) - now).count();
}

// c10d::Work knows how to show PyTorch's profiler a range that ends on another thread.
class Operation::ProfiledRange : public c10d::Work {
 public:
  explicit ProfiledRange(const Plan& plan)
      : c10d::Work(plan.rank, plan.kind, plan.title().c_str(), plan.inputs) {}
  using c10d::Work::finish;
};

Operation::Operation(Plan plan)
    : name(plan.name),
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
  if (const sidelane_status status = sidelane_run(team, &call); status != SIDELANE_OK)
    set_error(cause_of(status));
  end(std::unique_lock(mutex_));
}

void Operation::give_up(const std::string& cause) {
  set_error(cause);
  if (std::unique_lock lock(mutex_); steps_.empty()) end(std::move(lock));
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
    const sidelane_status status = sidelane_wait(request.get(), nanoseconds_until(deadline));
    if (status == SIDELANE_PENDING) return false;
    end_step(request, status);
  }
  return has_ended_ || sleep(deadline);  // another thread is running it
}

bool Operation::sleep(Clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  changed_.wait_until(lock, deadline, [&] { return has_ended_ || is_woken_; });
  return has_ended_;
}

void Operation::wake() {
  const std::lock_guard lock(mutex_);
  is_woken_ = true;
  changed_.notify_all();
}

// Requests and tensors are let go of outside the lock: one may run a callback, the other want the
// interpreter.
void Operation::end_step(const Request& request, sidelane_status status) {
  std::list<Step> over;
  std::unique_lock lock(mutex_);
  if (steps_.empty() || steps_.front().request != request) return;  // another thread was first
  const Step& step = steps_.front();
  if (status != SIDELANE_OK) attempt([&] { fail(plan_->failure(cause_of(status))); });
  if (step.then) attempt(step.then);
  if (step.gate) attempt([&] { check(sidelane_event_signal(step.gate.get())); });
  over.splice(over.end(), steps_, steps_.begin());
  if (steps_.empty()) end(std::move(lock));
}

void Operation::end(std::unique_lock<std::mutex> lock) {
  attempt([&] { plan_->finish(); });
  const std::optional<Plan> over = std::exchange(plan_, std::nullopt);
  if (range_) range_->finish();
  has_ended_ = true;
  lock.unlock();
  changed_.notify_all();
}

void Operation::raise_error() const {
  if (!error()) return;
  stay_if_exiting();
  std::rethrow_exception(error_);
}

void Operation::follow() {
  if (!has_ended_ && !is_followed_.exchange(true)) advance();
}

void Operation::advance() {
  if (wait(Clock::time_point())) return;
  if (const Request request = current())
    on_completion(request, [self = shared_from_this()] { self->advance(); });
}

}  // namespace sidelane::pytorch
