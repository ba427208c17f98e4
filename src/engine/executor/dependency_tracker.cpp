#include "engine/executor/dependency_tracker.hpp"

namespace sidelane::core {
namespace {

constexpr std::uint32_t minus_one = ~std::uint32_t{0};

}  // namespace

void DependencyTracker::begin(Operation& operation) {
  const Schedule& schedule = *operation.schedule;
  for (StepId id = 0; id < schedule.size(); ++id) {
    operation.steps[id].waits = schedule[id].prerequisites;
    count_blocks(operation, schedule[id], 1);
    if (schedule[id].prerequisites == 0) make_ready({&operation, id});
  }
  for (int block = 0; block < std::ssize(operation.block_steps); ++block)
    count_block(operation, block, minus_one);
}

void DependencyTracker::make_ready(StepRef step) {
  ++step.operation->running;
  if (timeline_ != nullptr) step.state().started = Clock::now();
  ready.push(step);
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

void DependencyTracker::complete(StepRef step) {
  Operation& operation = *step.operation;
  step.state().phase = StepState::Phase::done;
  operation.stall.has_moved = true;
  if (timeline_ != nullptr) {
    const Step& what = step.step();
    timeline_->add({step.state().started, Clock::now(), operation.sequence.number, what.bytes,
                    what.has_peer() ? static_cast<int>(step.peer()) : -1,
                    static_cast<Timeline::Kind>(what.action), operation.shape.collective});
  }
  if (!operation.error) {
    count_blocks(operation, step.step(), minus_one);
    for (const StepId next : operation.schedule->followers(step.id)) {
      if (--operation.steps[next].waits == 0) make_ready({&operation, next});
    }
  }
  release(operation);
}

void DependencyTracker::fail(Operation& operation, const Error& error) {
  if (operation.error || operation.running == 0) return;  // in the second case it has all that it needs
  operation.error = error;
  operation.stall.has_moved = true;
  ++operation.running;
  failed.push(&operation);
}

void DependencyTracker::fail(StepRef step, const Error& error) {
  fail(*step.operation, error);
  complete(step);
}

}  // namespace sidelane::core
