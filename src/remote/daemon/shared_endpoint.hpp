// One network endpoint for all the ranks of a worker. Its peers are other workers' endpoints, and each frame
// starts with the ranks that it is from and for.
#pragma once

#include <set>
#include <unordered_map>

#include "bootstrap/hosts.hpp"
#include "messaging/slot_table.hpp"
#include "remote/daemon/mailbox.hpp"

namespace sidelane::daemon {

// Only the worker's thread uses it.
class SharedEndpoint final : TransportEvents {
 public:
  // A frame of nothing else asks whether `to` is still there. One to `everybody` says that `from` is not.
  struct Address {
    Peer from;
    Peer to;
  };
  static constexpr Peer everybody{-1};

  struct Opened {
    std::unique_ptr<Transport> transport;  // with a Writer
    Hosts endpoints;                       // which ranks share one; its numbers are the transport's peers
    std::string description;
    bool is_over_tcp = false;
  };

  class Port;

  SharedEndpoint(const Alarm& alarm, const ChunkPool& pool) : alarm_(alarm), pool_(pool) {}
  SharedEndpoint(const SharedEndpoint&) = delete;
  ~SharedEndpoint();

  [[nodiscard]] std::uint64_t id() const { return id_; }
  void open(Opened opened);
  [[nodiscard]] const Opened& opened() const { return opened_; }
  // It must be open. The result may be destroyed on any thread.
  std::unique_ptr<Transport> attach(Peer rank, std::optional<std::uint64_t> eager_limit);

  bool poll();
  void housekeep();
  void prepare_to_sleep(Sleeper& sleeper, bool expecting) const;
  void drain(Clock::time_point deadline);

 private:
  struct OwnWrite {
    Mailbox* mailbox;
    Token cookie;
  };

  void on_frame(Peer endpoint, std::span<const std::byte> frame) override;
  void on_signal(Token signal) override;
  void on_written(Token cookie) override;
  void on_lost(Peer endpoint, const std::string& reason) override;
  void on_cut_off(Peer endpoint, const std::string& reason) override;

  [[nodiscard]] Peer endpoint_of(Peer rank) const {
    return Peer{opened_.endpoints.of(static_cast<int>(rank))};
  }
  std::byte* reserve(Peer endpoint, Address address, std::size_t bytes) const;
  bool send_address(Peer endpoint, Address address) const;

  const std::uint64_t id_ = random_number();
  const Alarm& alarm_;
  const ChunkPool& pool_;
  Opened opened_;
  Transport::Abilities abilities_;
  std::map<std::pair<const std::byte*, Writer::Role>, Registration> chunks_;
  std::map<Peer, Mailbox> mailboxes_;  // by rank
  std::unordered_map<Token, Mailbox*> signals_;
  SlotTable<OwnWrite> writes_;
  std::set<Peer> probed_;                    // ranks, since the last housekeep()
  std::set<Peer> departed_;                  // ranks of other endpoints
  std::set<std::pair<Peer, Peer>> to_tell_;  // an endpoint, and our rank that is gone
};

}  // namespace sidelane::daemon
