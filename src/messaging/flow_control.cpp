#include "messaging/flow_control.hpp"

#include <algorithm>

namespace sidelane::core {

FlowControl::FlowControl(Outbox& outbox, std::size_t ranks, std::uint64_t budget)
    : outbox_(outbox), unassigned_(budget) {
  const auto share = static_cast<std::uint32_t>(std::min(budget / 2 / ranks, most_for_a_peer));
  initial_ = {share, share};
  unassigned_ -= share * ranks;
}

void FlowControl::add_credit(Peer peer, std::uint64_t amount) {
  std::uint32_t& credit = account_of(peer).credit;
  credit += std::min(amount, most_for_a_peer - credit);
}

void FlowControl::raise_limit(Peer peer) {
  const Account& account = account_of(peer);
  const std::uint64_t extra = std::min(
      {std::max<std::uint64_t>(account.limit, 16 * KiB), most_for_a_peer - account.limit, unassigned_});
  unassigned_ -= extra;
  if (extra + account.released > 0) send_credit(peer, extra);
}

void FlowControl::send_credit(Peer peer, std::uint64_t extra) {
  Account& account = account_of(peer);
  account.limit += extra;
  account.charged -= account.released;
  outbox_.send(peer, Reply{.kind = FrameKind::credit, .bytes = std::exchange(account.released, 0) + extra});
}

}  // namespace sidelane::core
