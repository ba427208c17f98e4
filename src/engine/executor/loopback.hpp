// Pairs the sends and receives that a rank addresses to itself, which no transport carries.
#pragma once

#include <unordered_map>

#include "engine/executor/dependency_tracker.hpp"
#include "engine/executor/transfer_pipeline.hpp"
#include "messaging/message_layer.hpp"

namespace sidelane::core {

class Loopback {
 public:
  Loopback(MessageLayer& messages, DependencyTracker& tracker, DataPath& data, TransferPipeline* pipeline)
      : messages_(messages), tracker_(tracker), data_(data), pipeline_(pipeline) {}

  void start(StepState& step);
  // For a failed operation. It fails the other end too.
  void withdraw(Execution& execution);
  // Copies a slice, and returns whether there was any.
  bool progress() { return !copies_.empty() && copy_slice(); }

 private:
  struct Copy {
    StepState* send = nullptr;
    StepState* receive = nullptr;
    std::uint64_t done = 0;
  };

  bool copy_slice();
  void end(StepState& send, StepState& receive);

  MessageLayer& messages_;
  DependencyTracker& tracker_;
  DataPath& data_;
  TransferPipeline* pipeline_;                         // null unless memory may be remote
  std::unordered_map<ContextId, StepState*> waiting_;  // by their own ids
  Fifo<Copy> copies_;
};

}  // namespace sidelane::core
