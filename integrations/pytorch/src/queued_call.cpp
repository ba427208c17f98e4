#include "queued_call.hpp"

namespace sidelane::pytorch {
namespace {

thread_local const QueuedCall* running = nullptr;

// Gloo's threads note the name of each finished entry's kind in one std::string, with no lock. A name of over
// 15 characters lies on the heap, where two threads that finish together would free it twice.
c10d::OpType with_short_name(c10d::OpType kind) {
  using enum c10d::OpType;
  switch (kind) {
    case ALLREDUCE_COALESCED: return ALLREDUCE;
    case ALLGATHER_COALESCED: return ALLGATHER;
    case _REDUCE_SCATTER_BASE: return REDUCE_SCATTER;
    default: return kind;
  }
}

}  // namespace

Batching::Batch Batching::current() const {
  using Period = std::chrono::duration<Clock::rep, std::centi>;
  return {std::chrono::ceil<Period>(Clock::now()), hurries_};
}

void Batching::wait_for(Batch batch) {
  if (Clock::now() >= batch.due) return;
  std::unique_lock lock(mutex_);
  hurried_.wait_until(lock, batch.due, [&] { return hurries_ != batch.hurries; });
}

void Batching::hurry() {
  const std::lock_guard lock(mutex_);
  ++hurries_;
  hurried_.notify_all();
}

QueuedCall::QueuedCall(std::shared_ptr<gloo::Context> context, const Plan& plan, std::uint64_t number,
                       Timeout timeout, bool is_async)
    : AsyncWork(std::move(context), is_async ? plan.results : Lists(), with_short_name(plan.kind), number,
                timeout, plan.title().c_str()),
      is_async_(is_async),
      inputs_(plan.inputs),
      outputs_(joined(plan.results)) {}

void QueuedCall::open_after(Queue earlier, Request gate) {
  earlier_ = std::move(earlier);
  gate_ = std::move(gate);
}

void QueuedCall::join_batch(std::shared_ptr<Batching> batching) {
  batch_ = batching->current();
  batching_ = std::move(batching);
}

const QueuedCall* QueuedCall::of_this_thread() { return running; }

bool QueuedCall::is_over(Gloo::AsyncWork& work) {
  const auto* ours = dynamic_cast<const QueuedCall*>(&work);
  return work.isCompleted() ||
         (ours != nullptr && ours->operation_->has_ended() && (!ours->has_future_ || ours == running));
}

bool QueuedCall::finishes_by(Clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  return this == running || cv_.wait_until(lock, deadline, [&] { return completed_; });
}

void QueuedCall::run() {
  running = this;
  if (batching_) batching_->wait_for(batch_);
  for (const auto& work : std::exchange(earlier_, {})) {
    try {
      work->wait();
    } catch (const std::exception&) {
      // Whoever waits for that call gets its error.
    }
  }
  if (gate_) check(sidelane_event_signal(gate_.get()));
  // A program that waits at once ends a short call itself, sooner than another thread could.
  constexpr std::chrono::milliseconds short_call(1);
  if (is_async_ && !operation_->sleep(Clock::now() + short_call)) operation_->follow();
  if (!operation_->sleep(Clock::time_point::max())) fail("the process group has been destroyed");
  operation_->raise_error();
}

c10::intrusive_ptr<c10::ivalue::Future> QueuedCall::getFuture() {
  has_future_ = true;
  return AsyncWork::getFuture();
}

}  // namespace sidelane::pytorch
