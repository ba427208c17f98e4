#include "api/team.hpp"

namespace sidelane::core {

Team::Team(Sequence sequence, std::vector<Peer> peers, int rank, std::span<const int> host_of)
    : sequence_(sequence), state_(TeamState::of(std::move(peers), rank, host_of)) {}

Team::Team(Sequence sequence, const Team& ranks, std::optional<Neighbors> neighbors)
    : sequence_(sequence), state_(std::make_shared<TeamState>()) {
  state_->topology = {ranks.rank(), ranks.topology().hosts, std::move(neighbors)};
  state_->peers = ranks.state_->peers;
}

}  // namespace sidelane::core
