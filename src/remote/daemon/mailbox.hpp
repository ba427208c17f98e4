// How the ranks of one job's process reach each other, and get what arrives for them from the network.
#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <vector>

#include "messaging/chunk_pool.hpp"
#include "transport/peer_table.hpp"

namespace sidelane::daemon {

using namespace core;

// Keeps a transport's events for one rank's executor. Any thread may add to it.
class Mailbox final : public TransportEvents {
 public:
  // `alarm` wakes the worker that takes the events.
  explicit Mailbox(const Alarm& alarm) : alarm_(alarm) {}
  virtual ~Mailbox() = default;

  void on_frame(Peer from, std::span<const std::byte> frame) override { add(Kind::frame, from, frame); }
  void on_signal(Token signal) override { add(Kind::signal, signal); }
  void on_written(Token cookie) override { add(Kind::written, cookie); }
  void on_lost(Peer peer, const std::string& reason) override {
    add(Kind::lost, peer, std::as_bytes(std::span(reason)));
  }
  void on_cut_off(Peer peer, const std::string& reason) override {
    add(Kind::cut_off, peer, std::as_bytes(std::span(reason)));
  }
  [[nodiscard]] bool is_full() const { return bytes_ > most_bytes; }
  // From then on it drops everything.
  void close();
  [[nodiscard]] bool is_closed() const { return is_closed_; }

  // These two are the worker's.
  bool deliver(TransportEvents& events);
  // False if there are events. Otherwise the next one rings the alarm.
  bool may_sleep();

 private:
  static constexpr std::size_t most_bytes = 128 * KiB;

  enum class Kind : std::uint32_t { frame, signal, written, lost, cut_off };
  struct Header {
    Kind kind;
    std::uint32_t subject;  // a peer or a token
    std::uint64_t bytes;
  };

  void add(Kind kind, auto subject, std::span<const std::byte> body = {}) {
    append({kind, static_cast<std::uint32_t>(subject), body.size()}, body);
  }
  void append(const Header& header, std::span<const std::byte> body);

  const Alarm& alarm_;
  std::mutex mutex_;  // of the next two
  std::vector<std::byte> records_;
  bool is_sleeping_ = false;
  std::atomic<std::size_t> bytes_ = 0;
  std::atomic<bool> is_closed_ = false;
  std::vector<std::byte> taken_;
};

// One for each rank that the process serves, for what the others send it.
class Mailboxes {
 public:
  Mailbox& add(Peer rank, const Alarm& alarm);
  // Null if the rank is not served here.
  Mailbox* find(Peer rank);

 private:
  std::mutex mutex_;
  std::map<Peer, Mailbox> mailboxes_;
};

// One rank's part of a transport that outlives it. Closing it stops no transfer, so only chunks of the
// worker's pool can be registered: they stay mapped, and one that a transfer may still touch is not used
// again.
class MailboxTransport : public Transport, protected Writer {
 public:
  MailboxTransport(const MailboxTransport&) = delete;
  ~MailboxTransport() override { mailbox_.close(); }

  bool poll(TransportEvents& events) override { return mailbox_.deliver(events); }
  void disconnect() override { mailbox_.close(); }
  Watch prepare_to_sleep(bool expecting) override;

 protected:
  MailboxTransport(Peer self, Mailbox& mailbox, const ChunkPool& pool)
      : self_(self), mailbox_(mailbox), pool_(pool) {}

  Peer self_;
  Mailbox& mailbox_;
  const ChunkPool& pool_;
};

// Between ranks of one process. A sender reads its rank's bytes straight into the chunk that the receiver has
// granted, and the receiver writes them to its own rank from there, so the engine copies nothing.
class InProcessTransport final : public MailboxTransport {
 public:
  InProcessTransport(Peer self, Mailboxes& all, const Alarm& alarm, const ChunkPool& pool,
                     std::optional<std::uint64_t> eager_limit);

  Abilities abilities() override { return {frame_bytes, eager_limit_, nullptr, this}; }
  std::byte* reserve(Peer peer, std::size_t bytes) override;
  void commit(Peer peer, std::size_t bytes) override;
  void probe(Peer peer) override;
  Watch prepare_to_sleep(bool expecting) override;

 private:
  static constexpr std::size_t frame_bytes = 16 * KiB + 64;

  bool register_memory(std::span<const std::byte> memory, Role role, Registration& result) override;
  [[nodiscard]] std::uint64_t largest_write() const override { return chunk_bytes; }
  std::byte* view_target(const RemoteMemory& target) override;
  void write(const Write& write) override;
  Mailbox* mailbox_of(Peer peer);

  Mailboxes& all_;
  std::uint64_t eager_limit_;
  PeerTable<Mailbox*> known_;
  std::vector<std::byte> frame_;
  bool has_found_one_full_ = false;
};

}  // namespace sidelane::daemon
