#include "engine/executor/arrivals.hpp"

#include <algorithm>

namespace sidelane::core {
namespace {

bool is_untouched(const StepState& step) {
  if (!step.step->receives()) return step.waits > 0;
  return step.phase <= Message::Phase::posted && step.received == 0 && step.unexpected.empty();
}

// The root's size chooses the tree. A rank learns it from its first frame, before which it has only waited.
void shorten_broadcast(Execution& execution, std::uint64_t bytes, DependencyTracker& tracker) {
  Shape shape = execution.operation->shape;
  shape.receive.assign(1, bytes);
  execution.schedule = execution.operation->team->plan(shape);
  execution.signature = std::bit_cast<SignatureBytes>(Signature::of(shape, {}, {}));
  tracker.forget_steps(execution);
  execution.regions.clear();
  execution.steps.resize(execution.schedule->size());
  tracker.begin(execution);
}

}  // namespace

StepState* step_for(const Envelope& envelope, Execution& execution, DependencyTracker& tracker) {
  const auto theirs = std::bit_cast<Signature>(envelope.signature);
  const bool is_bcast = theirs.collective == Collective::bcast;
  if (is_bcast && theirs.bytes < execution.call().bytes && theirs.agrees_with(execution.call()) &&
      std::all_of(execution.steps.begin(), execution.steps.end(), is_untouched))
    shorten_broadcast(execution, theirs.bytes, tracker);

  const Signature ours = execution.call();
  const std::optional<StepId> id = execution.schedule->find_receive(envelope.from, envelope.tag);
  StepState* step = id ? &execution.steps[*id] : nullptr;
  // Only a block that goes straight to its place can be short.
  const bool may_be_short = !is_bcast && step != nullptr && step->step->target_space == Space::receive &&
                            step->received == 0 && step->phase <= Message::Phase::posted;
  if (may_be_short && ours.fits(envelope.length, step->bytes)) step->bytes = envelope.length;
  if (is_bcast ? theirs != ours : !theirs.agrees_with(ours)) {
    tracker.fail(execution, unlike_calls(envelope.from, theirs, execution.rank, ours));
  } else if (step == nullptr || envelope.length != step->bytes) {
    tracker.fail(execution, unlike_sizes(ours, envelope.from, envelope.length, execution.rank,
                                         step != nullptr ? step->bytes : 0));
  } else {
    return step;
  }
  return nullptr;
}

Error why_unexpected(const Envelope& envelope, const History::Finished& call) {
  const auto theirs = std::bit_cast<Signature>(envelope.signature);
  if (!theirs.agrees_with(call.signature))
    return unlike_calls(envelope.from, theirs, call.rank, call.signature);
  return unlike_sizes(theirs, envelope.from, envelope.length, call.rank, 0);
}

}  // namespace sidelane::core
