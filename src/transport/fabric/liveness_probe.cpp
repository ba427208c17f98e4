#include "transport/fabric/liveness_probe.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace sidelane::core {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t most_lines = 32;  // the descriptors are the program's
constexpr Clock::duration between_attempts = 1s;
constexpr Clock::duration longest_attempt = 3s;  // the kernel's own retries grow too far apart
constexpr Clock::duration forgotten_after = 3s;

}  // namespace

Lifelines::Lifelines(const Bootstrap& bootstrap, const std::string& address, Clock::duration limit)
    : limit_(limit > 0s ? limit : Clock::duration::max()) {
  SocketAddress own;
  try {
    if (!address.empty()) listener_ = listen_on(HostAndPort{address, 0}.resolve().at(0));
    if (listener_) own = SocketAddress::of(listener_);
  } catch (const Error&) {
    listener_ = {};
  }
  addresses_ = bootstrap.gather(own);
  const int reached = reaches(addresses_[(bootstrap.rank() + 1) % bootstrap.size()]) ? 1 : 0;
  const std::vector<int> all = bootstrap.gather(reached);
  if (std::count(all.begin(), all.end(), 0) > 0) close();
}

bool Lifelines::reaches(const SocketAddress& address) const try {
  return work() && address.length > 0 && Connecting(address).result(longest_attempt) == 0;
} catch (const Error&) {
  return false;
}

void Lifelines::attempt(Peer peer, Line& line) const {
  line.attempted = line.probed;
  try {
    keep_alive(line.connection.emplace(addresses_[index(peer)]).socket(), limit_);
    const linger no_time_wait{1, 0};
    setsockopt(line.connection->socket().get(), SOL_SOCKET, SO_LINGER, &no_time_wait, sizeof no_time_wait);
  } catch (const Error&) {
    line.answered = line.probed;  // that we have no descriptor to spare says nothing of the peer
  }
}

Lifelines::Fate Lifelines::probe(Peer peer) {
  if (lines_.size() >= most_lines && !lines_.contains(peer)) return Fate::unknown;
  const Clock::time_point now = Clock::now();
  Line& line = lines_.try_emplace(peer, Line{now}).first->second;
  line.probed = now;
  if (!line.connection && now - line.attempted >= between_attempts) attempt(peer, line);
  if (line.connection) {
    const int result = line.connection->result();
    if (result == ECONNREFUSED) return Fate::dead;
    if (result == 0 || result == ECONNRESET) line.answered = now;
    // A running peer hangs up. A stopped one leaves the connection to its kernel, which answers keep-alives.
    pollfd watched{line.connection->socket().get(), POLLIN, 0};
    const bool has_ended = result == 0 && poll(&watched, 1, 0) > 0;
    const int error = has_ended ? pending_error(line.connection->socket()) : 0;
    if (error == ETIMEDOUT || error == EHOSTUNREACH || error == ENETUNREACH) return Fate::cut_off;
    if (result == 0 ? has_ended : result != EINPROGRESS || now - line.attempted > longest_attempt)
      line.connection.reset();
  }
  return now - line.answered > limit_ && now - line.answered > 2 * between_attempts ? Fate::cut_off
                                                                                    : Fate::unknown;
}

void Lifelines::tend() {
  while (listener_ && accept_from(listener_)) {
  }
  // Where more peers are waited for than there are lines, those that have answered make way.
  const bool is_full = lines_.size() >= most_lines;
  std::erase_if(lines_, [&, now = Clock::now()](const auto& entry) {
    const Line& line = entry.second;
    return now - line.probed > forgotten_after ||
           (is_full && !line.connection && line.answered > line.attempted);
  });
}

void Lifelines::close() {
  listener_ = {};
  lines_.clear();
}

}  // namespace sidelane::core
