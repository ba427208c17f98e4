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
  // strict. With `has_rdma`, some host has an RDMA device that an MPI library may use.
  Context(const Bootstrap& bootstrap, const Configuration& settings, Client client = Client::native,
          bool has_rdma = false);

  // Ends all operations. Later ones fail at once.
  void close();
  ProgressDriver& engine() { return *engine_; }
  [[nodiscard]] Placement placement() const { return placement_; }
  [[nodiscard]] NetworkKind network() const { return routes_.job().network; }
  Team& world() { return world_; }
  Team make_team(Sequence sequence, PeerSpan peers, int rank);
  // Null unless the settings ask for a trace.
  Timeline* timeline() { return timeline_.get(); }

  // Hands over a described operation that has its sequence number.
  void post(Operation& operation, ProgressDriver::Caller caller, Operation* after = nullptr);

  // A blocking call is described in the team's own operation, and then run. That numbers it, and throws if it
  // fails.
  Operation& blocking_call(Team& team) { return (team.blocking_ ? *team.blocking_ : set_up(team)).call; }
  void run(Team& team, Runner runner, const WaitPolicy& policy);
  // Numbers a call that this rank does not run as a blocking one.
  SequenceNumber skip(Team& team);

 private:
  [[nodiscard]] Sharing sharing_among(PeerSpan peers) const;
  Team::Blocking& set_up(Team& team);
  std::shared_ptr<SharedFile> share_host(const Bootstrap& bootstrap, const HostMap& where,
                                         const Configuration& settings, bool is_oversubscribed);
  std::unique_ptr<ProgressDriver> start_engine(const Bootstrap& bootstrap, const Configuration& settings);

  std::unique_ptr<Timeline> timeline_;
  Placement placement_;
  HostResources host_;  // without a segment if no two ranks share memory
  std::unique_ptr<ProgressDriver> engine_;
  RouteTables routes_;
  Team world_;
};

}  // namespace sidelane::core
