// The transport between hosts, on libfabric's reliable datagram endpoints: frames into preposted buffers
// under credits, and large messages as one-sided writes. It assumes no order of completions.
#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "base/backoff.hpp"
#include "base/fifo.hpp"
#include "transport/fabric/address_table.hpp"
#include "transport/fabric/choice.hpp"
#include "transport/fabric/domain.hpp"
#include "transport/fabric/liveness_probe.hpp"
#include "transport/fabric/registrar.hpp"
#include "transport/fabric/send_frames.hpp"
#include "transport/peer_table.hpp"

namespace sidelane::core {

class FabricTransport final : public Transport, Writer {
 public:
  // How a write's target learns that it has landed. A token is a frame that follows a delivery-complete
  // write.
  enum class WriteSignal { completion_data, token };

  struct Options {
    std::uint64_t job = 0;
    Peer self{};
    int ranks = 0;
    int peers = 0;  // that this transport may serve
    Share share;
    WriteSignal signal{};
    std::string probe_address;  // an IP address of this host, or empty
    Clock::duration link_timeout{};
  };
  struct Findings {
    WriteSignal signal;
    bool descriptor_wakes;
    bool probes_reach;
    bool is_within_machine;  // all ranks share a kernel, and no slower link lies between them
  };

  // The steps of start_fabric(), in order. None is collective. Frames sent before end_trial() are never
  // delivered after it.
  FabricTransport(Candidate chosen, FabricPtr<fi_info> info, const Options& options);
  [[nodiscard]] std::string own_addresses() const;
  void connect(AddressTable addresses) { addresses_.emplace(std::move(addresses)); }
  [[nodiscard]] std::optional<Clock::duration> round_trip(Peer peer) const {
    return liveness_.round_trip(probe_address(peer));
  }
  void end_trial(const Findings& findings);
  ~FabricTransport() override { registrar_.close_bound(); }

  [[nodiscard]] const Domain& domain() const { return domain_; }
  [[nodiscard]] const Candidate& chosen() const { return chosen_; }
  [[nodiscard]] WriteSignal write_signal() const { return signal_; }
  [[nodiscard]] bool is_within_machine() const { return is_within_machine_; }
  [[nodiscard]] bool is_sending() const { return sends_.taken() > 0; }
  // "cxi on cxi0", and what the trial has found lacking.
  [[nodiscard]] std::string description() const;
  AddressTable& addresses() { return *addresses_; }
  Registrar& registrar() { return registrar_; }

  Abilities abilities() override;
  std::byte* reserve(Peer peer, std::size_t bytes) override;
  void commit(Peer peer, std::size_t bytes) override;
  bool poll(TransportEvents& events) override;
  [[nodiscard]] bool has_backlog() const override {
    return !backlogged_.empty() || !owed_notice_.empty() || !finished_.empty() || unsent_tokens_ > 0;
  }
  void probe(Peer peer) override;
  void housekeep() override;
  void drain(TransportEvents& events, Clock::time_point deadline) override;
  void disconnect() override;
  Watch prepare_to_sleep(bool expecting) override;

 private:
  static constexpr int buffers_per_peer = 16;
  static constexpr std::size_t send_frames = 128;

  // Over TCP, writes get connections of their own, or frames would queue behind megabytes in the socket.
  enum Lane : std::size_t { frames, writes, lanes };

  // The first three take a credit.
  enum class FrameKind : std::uint8_t { payload, trial, tokens, notice, goodbye };
  struct FrameHeader {
    std::uint64_t job;
    Peer from;
    std::uint16_t sequence;
    std::uint8_t credits;  // returned to the receiver
    FrameKind kind;
  };

  struct Link;
  struct Work {
    fi_context2 for_provider{};  // first, so that a completion's context is the Work
    enum class Kind { receive, send, write } kind{};
    Link* link = nullptr;  // not of a receive
    std::byte* frame = nullptr;
    std::size_t frame_bytes = 0;
    void* descriptor = nullptr;  // of the frame
    Write write{};
    std::optional<std::uint64_t> key;
    bool needs_token = false;
  };

  struct Link {
    Link(Peer to, int initial_credits) : peer(to), credits(initial_credits) {}

    Peer peer;
    std::array<fi_addr_t, lanes> addresses{FI_ADDR_NOTAVAIL, FI_ADDR_NOTAVAIL};
    std::array<Fifo<Work*>, lanes> pending;  // while the connection is made or the provider's queue is full
    std::vector<Token> tokens;               // of writes that have landed
    std::uint16_t frames_sent = 0;           // both wrap
    std::uint16_t frames_received = 0;
    std::uint16_t frames_held = 0;
    int credits;
    int owed = 0;
    bool contacted = false;  // since the trial
    bool notice_queued = false;
    bool goodbye_due = false;
    bool goodbye_sent = false;
    bool gone = false;
  };

  struct Loss {
    Peer peer;
    std::string reason;
    bool is_cut_off;
  };
  struct FrameBlock {
    Mapping memory;
    Registration registration;
  };

  bool register_memory(std::span<const std::byte> memory, Role role, Registration& result) override;
  bool is_costly_to_register(std::span<const std::byte> memory, Role role) override;
  [[nodiscard]] std::uint64_t largest_write() const override { return domain_.info().ep_attr->max_msg_size; }
  void write(const Write& write) override;
  void expect_writes(int change) override { open_writes_.fetch_add(change, std::memory_order_relaxed); }

  void add_frames(std::size_t sends, std::size_t receives);
  [[nodiscard]] std::string address_field(Peer peer, std::size_t field) const;
  [[nodiscard]] SocketAddress probe_address(Peer peer) const;
  [[nodiscard]] fid_ep* endpoint(Lane lane) const {
    return endpoints_[endpoints_[lane].transmit ? lane : frames].transmit.get();
  }
  static Lane lane_of(const Work& work) { return work.kind == Work::Kind::write ? writes : frames; }
  Link& link(Peer peer) { return links_.get(peer, peer, credits_per_peer_); }

  void send_frame(Link& to, FrameKind kind, std::size_t payload_bytes);
  void queue_notice(Link& to);
  void send_notice(Link& to);
  void submit(Work& work);
  bool try_issue(Work& work);
  ssize_t issue(Work& work);
  ssize_t issue_write(Work& work, fid_ep* from, fi_addr_t to);
  bool retry_backlog();
  bool read_completions(TransportEvents& events);
  void read_error();
  void receive_frame(Work& work, std::size_t bytes, TransportEvents& events);
  void deliver(Link& from, std::span<const std::byte> frame, TransportEvents& events);
  void release(Work& work, TransportEvents& events);
  void lose(Link& link, std::string reason, bool is_cut_off = false);
  [[nodiscard]] bool all_answered() const;

  std::uint64_t job_;
  Peer self_;
  std::size_t ranks_;
  Candidate chosen_;
  // Over TCP the socket holds what finds no buffer, and returning credits costs as much as a message.
  int credits_per_peer_ = chosen_.is_rdma() ? buffers_per_peer : 4 * buffers_per_peer;
  WriteSignal signal_;
  bool is_on_trial_ = true;
  bool is_within_machine_ = false;
  std::size_t frame_bytes_;  // with its header
  std::size_t inject_bytes_;

  // Destroyed from the bottom up: endpoints, registrations, memory, domain.
  Domain domain_;
  Registrar registrar_;
  std::deque<FrameBlock> frame_blocks_;
  std::deque<Work> works_;
  std::array<Endpoint, lanes> endpoints_;

  std::optional<AddressTable> addresses_;
  PeerTable<Link> links_;
  SendFrames<Work> sends_;
  std::vector<Work*> free_writes_;
  std::vector<Work*> unposted_receives_;
  std::vector<std::pair<Link*, Lane>> backlogged_;
  // Providers match receives in order, but need not complete them so. These wait for earlier frames.
  std::map<std::pair<Peer, std::uint16_t>, std::vector<std::byte>> out_of_order_;
  Fifo<Link*> owed_notice_;
  std::size_t unsent_tokens_ = 0;
  std::vector<Work*> finished_;  // without a completion, and to be released by poll()
  Fifo<Loss> newly_lost_;
  std::atomic<int> open_writes_ = 0;  // in both directions
  LivenessProbe liveness_;
  Backoff retry_;  // since the provider has refused a call
  Backoff silence_;
};

}  // namespace sidelane::core
