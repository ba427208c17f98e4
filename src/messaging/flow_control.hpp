// Bounds the eager data that waits at a receiver, for each peer and in all.
//
// A sender spends credit on each eager frame, and the receiver returns it once the frame has been matched. A
// sender without credit uses rendezvous, which holds up only that message. Half of a rank's budget is shared
// out evenly at the start. The rest goes to peers that run out, so a few busy ones in a large job get enough.
#pragma once

#include "messaging/outbox.hpp"

namespace sidelane::core {

inline constexpr std::uint64_t default_eager_budget = 32 * MiB;

class FlowControl {
 public:
  static constexpr std::uint64_t most_for_a_peer = 4 * MiB;

  // What keeping frames takes, bookkeeping included, so that empty messages are bounded too.
  static constexpr std::uint64_t cost(std::uint64_t data_bytes, std::uint64_t frames = 1) {
    return data_bytes + frames * (sizeof(Envelope) + 256);
  }

  // `budget` is the same on all ranks.
  FlowControl(Outbox& outbox, std::size_t ranks, std::uint64_t budget);

  // The sender's side.
  bool try_spend(Peer peer, std::uint64_t amount) {
    std::uint32_t& credit = account_of(peer).credit;
    if (amount > credit) return false;
    credit -= amount;
    return true;
  }
  void add_credit(Peer peer, std::uint64_t amount);

  // The receiver's side. False if the peer had no credit for the frame.
  bool charge(Peer peer, std::uint64_t amount) {
    Account& account = account_of(peer);
    if (amount > account.limit - account.charged) return false;
    account.charged += amount;
    return true;
  }
  void release(Peer peer, std::uint64_t amount) {
    Account& account = account_of(peer);
    account.released += amount;
    if (account.released >= account.limit / 4) send_credit(peer, 0);
  }
  void raise_limit(Peer peer);

 private:
  struct Account {
    std::uint32_t credit = 0;    // ours, with the peer
    std::uint32_t limit = 0;     // the peer's, with us
    std::uint32_t charged = 0;   // of its limit
    std::uint32_t released = 0;  // of what is charged, and due to be returned
  };

  Account& account_of(Peer peer) { return accounts_.get(peer, initial_); }
  void send_credit(Peer peer, std::uint64_t extra);

  Outbox& outbox_;
  Account initial_;
  PeerTable<Account> accounts_;
  std::uint64_t unassigned_;
};

}  // namespace sidelane::core
