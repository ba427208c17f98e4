// Follows operations through their graphs: which steps are ready, and which operations are over.
#pragma once

#include "base/fifo.hpp"
#include "engine/executor/execution.hpp"
#include "telemetry/timeline.hpp"

namespace sidelane::core {

// It only queues, so that the code that reports a step never re-enters itself.
class DependencyTracker {
 public:
  // `timeline` may be null.
  DependencyTracker(Listener& listener, Timeline* timeline) : listener_(listener), timeline_(timeline) {}

  void begin(Execution& execution);
  // In its place, while a card runs the steps. To the watchdog, each message is under way.
  void begin_on_card(Execution& execution);
  void end_on_card(Execution& execution);
  // Undoes begin(), while no step has done more than post a receive.
  void forget_steps(Execution& execution);
  void complete(StepState& step);
  // No further step starts. The operation is over once those that are transferring have ended.
  void fail(Execution& execution, const Error& error);
  // Counts off one of Execution::running.
  void release(Execution& execution) {
    if (--execution.running == 0) finished.push(&execution);
  }

  Fifo<StepState*> ready;
  Fifo<Execution*> failed;  // each to be released
  Fifo<Execution*> finished;
  std::vector<Execution*> on_card;
  bool has_completions = false;  // for whoever waits on the client's side

 private:
  void make_ready(StepState& step);
  void count_blocks(Operation& operation, const Step& step, std::uint32_t change);
  void count_block(Operation& operation, int block, std::uint32_t change);

  Listener& listener_;
  Timeline* timeline_;
};

}  // namespace sidelane::core
