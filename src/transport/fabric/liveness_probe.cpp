#include "transport/fabric/liveness_probe.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include <algorithm>

#include "base/error.hpp"

namespace sidelane::core {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t most_connections = 32;  // the descriptors are the program's
constexpr Clock::duration between_attempts = 1s;
constexpr Clock::duration longest_attempt = 3s;    // the kernel's own retries grow too far apart
constexpr Clock::duration first_attempt = 1200ms;  // with one retry; a firewall makes each job wait this long
constexpr Clock::duration forgotten_after = 3s;

}  // namespace

LivenessProbe::LivenessProbe(const std::string& address, Clock::duration limit)
    : limit_(limit > 0s ? limit : Clock::duration::max()) {
  try {
    if (!address.empty()) listener_ = listen_on(HostAndPort{address, 0}.resolve().at(0));
  } catch (const Error&) {
    listener_ = {};
  }
}

std::optional<Clock::duration> LivenessProbe::round_trip(const SocketAddress& address) const try {
  if (!is_usable() || address.length == 0) return std::nullopt;
  Connecting connection(address);
  if (connection.result(first_attempt) != 0) return std::nullopt;
  tcp_info info{};
  socklen_t length = sizeof info;
  getsockopt(connection.socket().get(), IPPROTO_TCP, TCP_INFO, &info, &length);
  return std::chrono::microseconds(info.tcpi_rtt);
} catch (const Error&) {
  return std::nullopt;
}

void LivenessProbe::attempt(const SocketAddress& address, PeerConnection& state) const {
  state.attempted = state.probed;
  try {
    keep_alive(state.connection.emplace(address).socket(), limit_);
    const linger no_time_wait{1, 0};
    setsockopt(state.connection->socket().get(), SOL_SOCKET, SO_LINGER, &no_time_wait, sizeof no_time_wait);
  } catch (const Error&) {
    state.answered = state.probed;  // that we have no descriptor to spare says nothing of the peer
  }
}

LivenessProbe::Liveness LivenessProbe::probe(Peer peer, const SocketAddress& address) {
  if (connections_.size() >= most_connections && !connections_.contains(peer)) return Liveness::unknown;
  const Clock::time_point now = Clock::now();
  PeerConnection& state = connections_.try_emplace(peer, PeerConnection{now}).first->second;
  state.probed = now;
  if (!state.connection && now - state.attempted >= between_attempts) attempt(address, state);
  if (state.connection) {
    const int result = state.connection->result();
    if (result == ECONNREFUSED) return Liveness::dead;
    if (result == 0 || result == ECONNRESET) state.answered = now;
    // A running peer hangs up. A stopped one leaves the connection to its kernel, which answers keep-alives.
    pollfd watched{state.connection->socket().get(), POLLIN, 0};
    const bool has_ended = result == 0 && poll(&watched, 1, 0) > 0;
    const int error = has_ended ? pending_error(state.connection->socket()) : 0;
    if (error == ETIMEDOUT || error == EHOSTUNREACH || error == ENETUNREACH) return Liveness::cut_off;
    if (result == 0 ? has_ended : result != EINPROGRESS || now - state.attempted > longest_attempt)
      state.connection.reset();
  }
  return now - state.answered > limit_ && now - state.answered > 2 * between_attempts ? Liveness::cut_off
                                                                                      : Liveness::unknown;
}

void LivenessProbe::housekeep() {
  while (listener_ && accept_from(listener_)) {
  }
  // Where more peers are waited for than there are lines, those that have answered make way.
  const bool is_full = connections_.size() >= most_connections;
  std::erase_if(connections_, [&, now = Clock::now()](const auto& entry) {
    const PeerConnection& state = entry.second;
    return now - state.probed > forgotten_after ||
           (is_full && !state.connection && state.answered > state.attempted);
  });
}

void LivenessProbe::close() {
  listener_ = {};
  connections_.clear();
}

}  // namespace sidelane::core
