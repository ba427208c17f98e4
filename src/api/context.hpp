// One rank's share of a job: its engine and the team of all ranks.
#pragma once

#include <memory>

#include "api/team.hpp"
#include "config/configuration.hpp"
#include "engine/progress_driver.hpp"
#include "telemetry/timeline.hpp"

namespace sidelane::core {

class Context {
 public:
  // Collective. If the engine cannot start where the settings ask, all ranks fall back to a thread, unless
  // strict.
  Context(const Bootstrap& bootstrap, const Configuration& settings);

  ProgressDriver& engine() { return *engine_; }
  [[nodiscard]] Placement placement() const { return placement_; }
  Team& world() { return world_; }
  // Null unless the settings ask for a trace.
  Timeline* timeline() { return timeline_.get(); }

  // Hands over a described operation that has its sequence number.
  void post(Operation& operation, ProgressDriver::Caller caller, Operation* after = nullptr);

  // A blocking call is described in the team's own operation, and then run. That numbers it, and throws if it
  // fails.
  Operation& blocking_call(Team& team) { return (team.blocking_ ? *team.blocking_ : set_up(team)).call; }
  static CollectiveBackend& backend_for(Team& team, const WaitPolicy& policy);
  static void run(Team& team, const WaitPolicy& policy, CollectiveBackend& backend) {
    team.blocking_->call.take(team.sequence().next());
    backend.run(team.blocking_->call, policy);
  }
  static void run(Team& team, const WaitPolicy& policy) { run(team, policy, backend_for(team, policy)); }

 private:
  Team::Blocking& set_up(Team& team);
  std::unique_ptr<ProgressDriver> start_engine(const Bootstrap& bootstrap, const Configuration& settings);

  std::unique_ptr<Timeline> timeline_;
  Placement placement_;
  std::unique_ptr<ProgressDriver> engine_;
  Team world_;
};

}  // namespace sidelane::core
