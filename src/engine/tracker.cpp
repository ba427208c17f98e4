#include "engine/tracker.hpp"

namespace sidelane::core {
namespace {

constexpr std::uint32_t minus_one = ~std::uint32_t{0};

// Release: a client that sees zero also sees the block's data. The engine is the only writer.
std::uint32_t add(std::uint32_t& counter, std::uint32_t change) {
  const std::atomic_ref shared(counter);
  const std::uint32_t value = shared.load(std::memory_order_relaxed) + change;
  shared.store(value, std::memory_order_release);
  return value;
}

}  // namespace

void Tracker::begin(Operation& operation) {
  const Schedule& schedule = *operation.schedule;
  for (StepId id = 0; id < schedule.size(); ++id) {
    operation.steps[id].waits = schedule[id].prerequisites;
    count_blocks(operation, schedule[id], 1);
    if (schedule[id].prerequisites > 0) continue;
    ++operation.running;
    ready.push({&operation, id});
  }
  for (std::uint32_t& counter : operation.block_steps) has_news |= add(counter, minus_one) == 0;
}

// Steps that read a block count too, so that the program may change a block that has arrived.
void Tracker::count_blocks(Operation& operation, const Step& step, std::uint32_t change) {
  if (operation.block_steps.empty() || step.bytes == 0) return;
  const Partition& blocks = operation.shape.receive;
  const auto count = [&](Range range) {
    if (range.space != Space::receive) return;
    for (int block = blocks.find(range.offset), last = blocks.find(range.end() - 1); block <= last; ++block) {
      has_news |= add(operation.block_steps[block], change) == 0;
    }
  };
  if (step.has_source()) count(step.source());
  if (step.has_target()) count(step.target());
}

void Tracker::complete(StepRef step) {
  Operation& operation = *step.operation;
  step.state().phase = StepState::Phase::done;
  if (!operation.error) {
    count_blocks(operation, step.step(), minus_one);
    for (const StepId next : operation.schedule->followers(step.id)) {
      if (--operation.steps[next].waits > 0) continue;
      ++operation.running;
      ready.push({&operation, next});
    }
  }
  release(operation);
}

void Tracker::fail(Operation& operation, const Error& error) {
  if (operation.error || operation.running == 0) return;  // in the second case it has all that it needs
  operation.error = error;
  ++operation.running;
  failed.push(&operation);
}

void Tracker::fail(StepRef step, const Error& error) {
  fail(*step.operation, error);
  complete(step);
}

}  // namespace sidelane::core
