#include "api/team.hpp"

namespace sidelane::core {

Team::Team(Sequence sequence, std::vector<Peer> peers, int rank, std::span<const int> host_of)
    : sequence_(sequence) {
  std::vector<int> labels;
  labels.reserve(peers.size());
  for (const Peer peer : peers) labels.push_back(host_of[index(peer)]);
  state_->topology = {rank, std::make_shared<const Hosts>(labels), std::nullopt};
  state_->peers = std::make_shared<const std::vector<Peer>>(std::move(peers));
}

Team::Team(Sequence sequence, const Team& ranks, std::optional<Neighbors> neighbors) : sequence_(sequence) {
  state_->topology = {ranks.rank(), ranks.topology().hosts, std::move(neighbors)};
  state_->peers = ranks.state_->peers;
}

void Team::describe(Operation& operation, Collective collective) const {
  operation.team = state_;
  operation.persistent = false;
  operation.schedule.reset();
  operation.block_steps.clear();
  operation.send.clear();
  operation.receive.clear();
  Shape& shape = operation.shape;
  shape.collective = collective;
  shape.in_place = false;
  shape.root = 0;
  shape.element = 1;
  shape.send.clear();
  shape.receive.clear();
}

}  // namespace sidelane::core
