#include "engine/executor/dependency_tracker.hpp"

#include <algorithm>

namespace sidelane::core {
namespace {

constexpr std::uint32_t minus_one = ~std::uint32_t{0};

}  // namespace

void DependencyTracker::begin(Execution& execution) {
  Operation& operation = *execution.operation;
  for (StepId id = 0; id < execution.steps.size(); ++id) {
    const Step& step = (*execution.schedule)[id];
    StepState& state = execution.steps[id];
    state.context = &execution;
    state.peer = execution.peers[step.peer];
    state.tag = step.message;
    state.bytes = step.bytes;
    state.step = &step;
    state.waits = step.prerequisites;
    count_blocks(operation, step, 1);
    if (step.prerequisites == 0) make_ready(state);
  }
  for (int block = 0; block < std::ssize(operation.block_steps); ++block)
    count_block(operation, block, minus_one);
}

void DependencyTracker::begin_on_card(Execution& execution) {
  on_card.push_back(&execution);
  ++execution.running;
  for (StepId id = 0; id < execution.steps.size(); ++id) {
    StepState& state = execution.steps[id];
    state.context = &execution;
    state.step = &(*execution.schedule)[id];
    state.peer = execution.peers[state.step->peer];
    if (state.step->has_peer()) state.phase = Message::Phase::transferring;
  }
}

void DependencyTracker::end_on_card(Execution& execution) {
  if (std::erase(on_card, &execution) == 0) return;
  for (StepState& step : execution.steps) step.phase = Message::Phase::done;
  release(execution);
}

void DependencyTracker::forget_steps(Execution& execution) {
  ready.remove_if([&](const StepState* step) { return step->context == &execution; });
  execution.running -= std::ranges::count(execution.steps, 0U, &StepState::waits);
  execution.messages = 0;
  execution.steps.clear();
}

void DependencyTracker::make_ready(StepState& step) {
  ++step.execution().running;
  if (timeline_ != nullptr) step.started = Clock::now();
  ready.push(&step);
}

// Steps that read a block count too, so that the program may change a block that has arrived.
void DependencyTracker::count_blocks(Operation& operation, const Step& step, std::uint32_t change) {
  if (operation.block_steps.empty() || step.bytes == 0) return;
  const Partition& blocks = operation.shape.receive;
  const auto count = [&](Range range) {
    if (range.space != Space::receive) return;
    for (int block = blocks.find(range.offset), last = blocks.find(range.end() - 1); block <= last; ++block)
      count_block(operation, block, change);
  };
  if (step.has_source()) count(step.source());
  if (step.has_target()) count(step.target());
}

// Release: a client that sees zero also sees the block's data. The engine is the only writer.
void DependencyTracker::count_block(Operation& operation, int block, std::uint32_t change) {
  const std::atomic_ref counter(operation.block_steps[block]);
  const std::uint32_t steps = counter.load(std::memory_order_relaxed) + change;
  counter.store(steps, std::memory_order_release);
  if (steps > 0) return;
  has_completions = true;
  listener_.on_block(operation, block);
}

void DependencyTracker::complete(StepState& step) {
  Execution& execution = step.execution();
  Operation& operation = *execution.operation;
  step.phase = Message::Phase::done;
  execution.has_moved = true;
  if (timeline_ != nullptr) {
    timeline_->add({step.started, Clock::now(), operation.sequence.number, step.bytes,
                    step.step->has_peer() ? static_cast<int>(step.peer) : -1,
                    static_cast<Timeline::Kind>(step.step->action), operation.shape.collective});
  }
  if (!execution.error) {
    count_blocks(operation, *step.step, minus_one);
    for (const StepId next : execution.schedule->followers(&step - execution.steps.data())) {
      if (--execution.steps[next].waits == 0) make_ready(execution.steps[next]);
    }
  }
  release(execution);
}

void DependencyTracker::fail(Execution& execution, const Error& error) {
  if (execution.error || execution.running == 0) return;  // in the second case it has all that it needs
  execution.error = error;
  execution.has_moved = true;
  ++execution.running;
  failed.push(&execution);
}

}  // namespace sidelane::core
