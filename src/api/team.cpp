#include "api/team.hpp"

namespace sidelane::core {

Team::Team(Sequence sequence, PeerSpan peers, int rank, const Hosts& job)
    : sequence_(sequence), state_(TeamState::of(peers, rank, job)) {}

Team::Team(Sequence sequence, const Team& ranks, std::optional<Neighbors> neighbors)
    : sequence_(sequence), state_(std::make_shared<TeamState>()) {
  state_->topology = {ranks.rank(), ranks.topology().hosts, std::move(neighbors)};
  state_->peers = ranks.state_->peers;
}

}  // namespace sidelane::core
