#include "api/team.hpp"

namespace sidelane::core {

Team::Team(Sequence sequence, const Team& ranks, std::optional<Neighbors> neighbors)
    : sequence_(sequence), state_(std::make_shared<TeamState>()) {
  state_->topology = {ranks.rank(), ranks.topology().hosts, std::move(neighbors)};
  state_->peers = ranks.state_->peers;
  state_->routes = ranks.state_->routes;
}

}  // namespace sidelane::core
