// The executor's part in an operation whose steps a card runs.
#include <set>

#include "engine/executor/executor.hpp"

namespace sidelane::core {

bool Executor::busy() const {
  const auto is_left_alone = [](const Execution* execution) { return execution->followers.empty(); };
  const std::size_t alone = std::count_if(tracker_.on_card.begin(), tracker_.on_card.end(), is_left_alone);
  return !ended_ && (running_ > alone || messages_.has_backlog());
}

void Executor::advance_triggered(Operation& operation, bool is_done) {
  operation.execution->has_moved = true;
  if (is_done) tracker_.end_on_card(*operation.execution);
  settle();
}

// A card does not say which peer is at fault. The transport's probes do, if they are given the time.
void Executor::fail_triggered(Operation& operation, const Error& error) {
  Execution& execution = *operation.execution;
  if (!execution.card_error) execution.card_error = {error, Clock::now() + 5 * watch_interval};
}

void Executor::fail_for_lost_peer(Execution& execution) {
  for (const StepState& step : execution.steps) {
    const Error* loss = step.waits_for_peer() ? messages_.outbox().loss(step.peer) : nullptr;
    if (loss != nullptr) tracker_.fail(execution, *loss);
  }
  if (execution.card_error && Clock::now() >= execution.card_error->second)
    tracker_.fail(execution, execution.card_error->first);
}

void Executor::tell_finished(const Operation& operation) {
  std::set<int> ranks;
  for (const Step& step : operation.schedule->steps()) {
    if (step.has_peer() && ranks.insert(step.peer).second && !ended_)
      watchdog_.tell_finished(operation, (*operation.team->peers)[step.peer]);
  }
}

}  // namespace sidelane::core
