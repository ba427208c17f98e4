// One rank's share of a job: its engine and the team of all ranks.
#pragma once

#include <memory>

#include "api/team.hpp"
#include "config/configuration.hpp"
#include "engine/progress_driver.hpp"
#include "engine/shm_collectives/shm_backend.hpp"
#include "telemetry/timeline.hpp"

namespace sidelane::core {

class Context {
 public:
  // Collective. If the engine cannot start where the settings ask, all ranks fall back to a thread, unless
  // strict.
  Context(const Bootstrap& bootstrap, const Configuration& settings, Matching matching = Matching::any_form);

  // Ends all operations. Later ones fail at once.
  void close();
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
  static CollectiveBackend& backend_for(Team& team, const WaitPolicy& policy) {
    Team::Blocking& blocking = *team.blocking_;
    blocking.call.sequence = team.sequence().peek();
    auto backend = blocking.backends.begin();
    while (!(*backend)->takes(blocking.call, policy)) ++backend;
    return **backend;
  }
  static void run(Team& team, const WaitPolicy& policy, CollectiveBackend& backend);
  static void run(Team& team, const WaitPolicy& policy) { run(team, policy, backend_for(team, policy)); }
  // Numbers a call that this rank does not run as a blocking one.
  SequenceNumber skip(Team& team);

 private:
  Team::Blocking& set_up(Team& team);
  std::shared_ptr<SharedFile> share_host(const Bootstrap& bootstrap, const HostMap& where,
                                         const Configuration& settings);
  std::unique_ptr<ProgressDriver> start_engine(const Bootstrap& bootstrap, const Configuration& settings);

  std::unique_ptr<Timeline> timeline_;
  Placement placement_;
  Selection selection_;
  Matching matching_;
  HostResources host_;  // without a segment if no two ranks share memory
  std::unique_ptr<ProgressDriver> engine_;
  Team world_;
};

}  // namespace sidelane::core
