// Tells a dead peer from a slow or stopped one, and both from one that the network does not reach. libfabric
// cannot, so each rank listens on a TCP port that its kernel answers for: a refused connection means that the
// process is gone, and an unanswered one that the way is cut. No byte is ever sent or read.
#pragma once

#include <map>
#include <optional>

#include "base/socket.hpp"
#include "transport/transport.hpp"

namespace sidelane::core {

class LivenessProbe {
 public:
  enum class Liveness { unknown, dead, cut_off };

  // `address` is this rank's IP address, or empty.
  LivenessProbe(const std::string& address, Clock::duration limit);

  // Of no length if there is no listener.
  [[nodiscard]] SocketAddress address() const {
    return listener_ ? SocketAddress::of(listener_) : SocketAddress();
  }
  // Waits for an answer, and gives the kernel's round-trip time for it. Unless every rank gets one, as it may
  // not through a firewall, all must close().
  [[nodiscard]] std::optional<Clock::duration> round_trip(const SocketAddress& address) const;
  [[nodiscard]] bool is_usable() const { return static_cast<bool>(listener_); }
  // To be called again and again, for as long as the peer is waited for.
  Liveness probe(Peer peer, const SocketAddress& address);
  void housekeep();
  void close();

 private:
  struct PeerConnection {
    Clock::time_point answered;
    Clock::time_point probed;
    Clock::time_point attempted;
    std::optional<Connecting> connection;
  };

  void attempt(const SocketAddress& address, PeerConnection& state) const;

  Clock::duration limit_;
  FileDescriptor listener_;
  std::map<Peer, PeerConnection> connections_;
};

}  // namespace sidelane::core
