// Follows operations through their graphs: which steps are ready, and which operations are over.
#pragma once

#include <vector>

#include "base/fifo.hpp"
#include "engine/operation.hpp"
#include "telemetry/timeline.hpp"

namespace sidelane::core {

// It only queues, so that the code that reports a step never re-enters itself.
class DependencyTracker {
 public:
  // `timeline` may be null.
  DependencyTracker(Listener& listener, Timeline* timeline) : listener_(listener), timeline_(timeline) {}

  void begin(Operation& operation);
  void complete(StepRef step);
  // No further step starts. The operation is over once those that are transferring have ended.
  void fail(Operation& operation, const Error& error);
  void fail(StepRef step, const Error& error);
  // Counts off one of Operation::running.
  void release(Operation& operation) {
    if (--operation.running == 0) finished.push(&operation);
  }

  Fifo<StepRef> ready;
  Fifo<Operation*> failed;  // each to be released
  Fifo<Operation*> finished;
  bool has_completions = false;  // for whoever waits on the client's side

 private:
  void make_ready(StepRef step);
  void count_blocks(Operation& operation, const Step& step, std::uint32_t change);
  void count_block(Operation& operation, int block, std::uint32_t change);

  Listener& listener_;
  Timeline* timeline_;
};

}  // namespace sidelane::core
