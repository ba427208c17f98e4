// The transport between hosts, on libfabric's reliable datagram endpoints: frames into preposted buffers
// under credits, and large messages as one-sided writes.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "base/fifo.hpp"
#include "bootstrap/bootstrap.hpp"
#include "config/settings.hpp"
#include "transport/fabric/choice.hpp"
#include "transport/fabric/domain.hpp"
#include "transport/fabric/liveness_probe.hpp"
#include "transport/fabric/registrar.hpp"
#include "transport/transport.hpp"

namespace sidelane::core {

class FabricTransport final : public Transport, Writer {
 public:
  // Collective over the whole job. Ranks with equal `host_of` share their network interfaces.
  FabricTransport(const Bootstrap& bootstrap, const Settings& settings, std::span<const int> host_of,
                  std::uint64_t job, Share share = {});

  [[nodiscard]] const Domain& domain() const { return *domain_; }
  [[nodiscard]] const Candidate& chosen() const { return chosen_; }
  Registrar& registrar() { return *registrar_; }

  Abilities abilities() override;
  std::byte* reserve(Peer peer, std::size_t bytes) override;
  void commit(Peer peer, std::size_t bytes) override;
  bool poll(TransportEvents& events) override;
  [[nodiscard]] bool has_backlog() const override {
    return !backlogged_.empty() || !owed_notice_.empty() || !finished_.empty();
  }
  void probe(Peer peer) override;
  void housekeep() override { liveness_->housekeep(); }
  void drain(TransportEvents& events, Clock::time_point deadline) override;
  void disconnect() override;
  Watch prepare_to_sleep(bool expecting) override;

 private:
  // Over TCP, writes get connections of their own, or frames would queue behind megabytes in the socket.
  enum Lane : std::size_t { frames, writes, lanes };

  enum class FrameKind : std::uint8_t { payload, notice, goodbye };
  struct FrameHeader {
    std::uint64_t job;
    Peer from;
    std::uint16_t sequence;
    std::uint8_t credits;  // returned to the receiver
    FrameKind kind;
  };

  struct Work {
    fi_context2 for_provider{};  // first, so that a completion's context is the Work
    enum class Kind { receive, send, write } kind{};
    std::byte* frame = nullptr;
    std::size_t frame_bytes = 0;
    Write write{};  // a send uses its peer
    std::optional<std::uint64_t> key;
  };

  struct Loss {
    Peer peer;
    std::string reason;
    bool is_cut_off;
  };

  struct Link {
    std::array<std::string, lanes> names;
    std::array<fi_addr_t, lanes> addresses{FI_ADDR_NOTAVAIL, FI_ADDR_NOTAVAIL};
    std::array<Fifo<Work*>, lanes> pending;  // while the connection is made or the provider's queue is full
    std::uint16_t frames_sent = 0;           // both wrap
    std::uint16_t frames_received = 0;
    int credits = 0;
    int owed = 0;
    bool contacted = false;
    bool notice_queued = false;
    bool goodbye_due = false;
    bool goodbye_sent = false;
    bool gone = false;
  };

  bool register_memory(std::span<const std::byte> memory, Role role, Registration& result) override;
  [[nodiscard]] std::uint64_t largest_write() const override { return domain_->info().ep_attr->max_msg_size; }
  void write(const Write& write) override;

  void open(FabricPtr<fi_info> info, Share share, std::size_t peers);
  [[nodiscard]] fid_ep* endpoint(Lane lane) const {
    return endpoints_[endpoints_[lane].transmit ? lane : frames].transmit.get();
  }
  static Lane lane_of(const Work& work) { return work.kind == Work::Kind::write ? writes : frames; }

  void send_frame(Peer peer, FrameKind kind, std::size_t payload_bytes);
  void queue_notice(Peer peer);
  void submit(Work& work);
  bool try_issue(Work& work);
  ssize_t issue(Work& work, Link& to);
  bool retry_backlog();
  bool read_completions(TransportEvents& events);
  void read_error();
  void receive_frame(Work& work, std::size_t bytes, TransportEvents& events);
  void deliver(std::span<const std::byte> frame, TransportEvents& events);
  void release(Work& work, TransportEvents& events);
  void lose(Peer peer, std::string reason, bool is_cut_off = false);
  [[nodiscard]] bool all_answered() const;

  std::uint64_t job_;
  Peer self_;
  Candidate chosen_;
  std::size_t frame_bytes_ = 0;  // with its header

  // Destroyed from the bottom up: endpoints, registrations, memory, domain.
  std::optional<Domain> domain_;
  std::optional<Registrar> registrar_;
  Mapping frame_memory_;
  std::deque<Work> works_;
  Registration frame_registration_;
  std::array<Endpoint, lanes> endpoints_;

  std::vector<Link> links_;
  std::vector<Work*> free_sends_;
  std::vector<Work*> free_writes_;
  std::vector<Work*> unposted_receives_;
  std::vector<std::pair<Peer, Lane>> backlogged_;
  // Providers match receives in order, but need not complete them so. These wait for earlier frames.
  std::map<std::pair<Peer, std::uint16_t>, std::vector<std::byte>> out_of_order_;
  Fifo<Peer> owed_notice_;
  std::vector<Work*> finished_;  // without a completion, and to be released by poll()
  Fifo<Loss> newly_lost_;
  std::optional<LivenessProbe> liveness_;
  std::size_t sends_in_flight_ = 0;
  Clock::duration retry_pause_{};
};

}  // namespace sidelane::core
