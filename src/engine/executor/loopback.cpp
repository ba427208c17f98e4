#include "engine/executor/loopback.hpp"

namespace sidelane::core {
namespace {

ContextId other_end(const Execution& execution) {
  const SequenceNumber own = execution.operation->sequence;
  return SequenceNumber{own.series ^ receives_from_itself, own.number}.id();
}

}  // namespace

void Loopback::start(StepState& step) {
  Execution& execution = step.execution();
  const ContextId other_id = other_end(execution);
  const MessageContext* open = messages_.find_open(other_id);
  if (const Error* failure =
          open != nullptr && open->error ? &*open->error : messages_.find_failure(other_id)) {
    tracker_.fail(execution, *failure);
    return tracker_.complete(step);
  }
  const auto other = waiting_.extract(other_id);
  if (!other) {
    waiting_.emplace(execution.id, &step);
    return;
  }
  const Copy copy = step.step->receives() ? Copy{other.mapped(), &step} : Copy{&step, other.mapped()};
  if (copy.send->bytes != copy.receive->bytes) {
    tracker_.fail(execution, unlike_sizes(execution.call(), execution.rank, copy.send->bytes, execution.rank,
                                          copy.receive->bytes));
  }
  if (!copy.send->is_remote && !copy.receive->is_remote) return copies_.push(copy);
  pipeline_->copy(*copy.send, *copy.receive, [this, copy] { end(*copy.send, *copy.receive); });
}

void Loopback::withdraw(Execution& execution) {
  if (const auto own = waiting_.extract(execution.id)) tracker_.complete(*own.mapped());
  if (const auto other = waiting_.find(other_end(execution)); other != waiting_.end())
    tracker_.fail(other->second->execution(), *execution.error);
}

bool Loopback::copy_slice() {
  const auto [send, receive, done] = copies_.pop();
  if (!send->context->error && !receive->context->error && send->bytes > 0) {
    data_.copy(*send, *receive, done, slice_bytes);
    if (done + slice_bytes < send->bytes) {
      copies_.push({send, receive, done + slice_bytes});
      return true;
    }
  }
  end(*send, *receive);
  return true;
}

void Loopback::end(StepState& send, StepState& receive) {
  const std::optional<Error> error = send.context->error ? send.context->error : receive.context->error;
  for (StepState* step : {&send, &receive}) {
    if (error) tracker_.fail(step->execution(), *error);
    tracker_.complete(*step);
  }
}

}  // namespace sidelane::core
