#include "remote/protocol/admission.hpp"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>

#include <charconv>
#include <thread>

namespace sidelane::core {
namespace {

using namespace std::chrono_literals;

constexpr std::uint64_t longest_from_an_engine = 1024 * MiB;
constexpr Clock::duration time_to_be_admitted = 10s;

using Nonces = std::array<Key::Bytes, 2>;  // the engine's and the client's

Key::Bytes nonce_of(const flatbuffers::Vector<std::uint8_t>* field) {
  Key::Bytes nonce{};
  if (bytes_of(field).size() != nonce.size()) reject("a control message is malformed");
  std::copy_n(bytes_of(field).begin(), nonce.size(), nonce.begin());
  return nonce;
}

void seal_unless_local(Channel& channel, const Key& key, const Nonces& nonces, bool is_engine) {
  if (SocketAddress::of(channel.socket()).storage.ss_family == AF_UNIX) return;
  const Key to_engine(key.sign("to engine", std::as_bytes(std::span(nonces))));
  const Key to_client(key.sign("to client", std::as_bytes(std::span(nonces))));
  is_engine ? channel.seal(to_client, to_engine) : channel.seal(to_engine, to_client);
}

// This host's addresses plus `offset`, where that stays on their subnet. Loopback counts only if there is no
// other.
std::vector<SocketAddress> beside_own_addresses(std::uint32_t offset, std::uint16_t port,
                                                std::string_view interface) {
  ifaddrs* list = nullptr;
  if (getifaddrs(&list) != 0) fail_system_call("getifaddrs");
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owner(list, freeifaddrs);
  const auto number = [](const sockaddr* address) {
    return ntohl(reinterpret_cast<const sockaddr_in*>(address)->sin_addr.s_addr);
  };
  enum Rank { named, other, loopback };
  std::array<std::vector<SocketAddress>, 3> found;
  std::array<bool, 3> exists{};
  for (const ifaddrs* entry = list; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr || entry->ifa_addr->sa_family != AF_INET ||
        (entry->ifa_flags & IFF_UP) == 0)
      continue;
    const Rank unnamed = (entry->ifa_flags & IFF_LOOPBACK) != 0 ? loopback : other;
    const Rank rank = entry->ifa_name == interface ? named : unnamed;
    exists[rank] = true;
    const std::uint32_t own = number(entry->ifa_addr);
    if ((((own + offset) ^ own) & number(entry->ifa_netmask)) != 0) continue;
    SocketAddress address{.length = sizeof(sockaddr_in)};
    reinterpret_cast<sockaddr_in&>(address.storage) = {AF_INET, htons(port), {htonl(own + offset)}};
    found[rank].push_back(address);
  }
  const Rank unnamed = exists[other] ? other : loopback;
  return found[exists[named] ? named : unnamed];
}

}  // namespace

void seek_admission(Channel& channel, const Key& key, Clock::time_point deadline) {
  const Nonces nonces{nonce_of(expect<control::Challenge>(channel.await(deadline)).nonce()), Key::nonce()};
  const auto both = std::as_bytes(std::span(nonces));
  MessageBuilder& builder = channel.builder();
  const auto nonce = build_bytes(builder, nonces[1]);
  channel.send(control::CreateProof(builder, nonce, build_bytes(builder, key.sign("client", both))));
  if (!key.verifies(bytes_of(expect<control::Welcome>(channel.await(deadline)).mac()), "engine", both))
    fail(SIDELANE_UNAVAILABLE, "it has not proved that it has the key");
  seal_unless_local(channel, key, nonces, false);
  channel.limit_messages(longest_from_an_engine);
}

Authenticator::Authenticator(Channel& channel) {
  channel.send(control::CreateChallenge(channel.builder(), build_bytes(channel.builder(), nonce_)));
}

void Authenticator::admit(Channel& channel, const control::Message& answer, const Key& key) const {
  const auto& proof = expect<control::Proof>(answer);
  const Nonces nonces{nonce_, nonce_of(proof.nonce())};
  const auto both = std::as_bytes(std::span(nonces));
  if (!key.verifies(bytes_of(proof.mac()), "client", both))
    fail(SIDELANE_UNAVAILABLE, "the key is not this engine's; SIDELANE_KEY_FILE must name a copy of its key");
  channel.send(
      control::CreateWelcome(channel.builder(), build_bytes(channel.builder(), key.sign("engine", both))));
  seal_unless_local(channel, key, nonces, true);
}

std::uint64_t admit_one_another(const Bootstrap& engines, const Key& key) {
  const Key::Bytes own = Key::nonce();
  const std::vector<Key::Bytes> nonces = engines.gather(own);
  const Key job(key.sign("job", std::as_bytes(std::span(nonces))));
  const auto named = [](const int& rank) { return std::as_bytes(std::span(&rank, 1)); };
  const std::vector<Key::Bytes> proofs = engines.gather(job.sign("peer", named(engines.rank())));
  engines.run_or_fail_all([&] {
    if (nonces[engines.rank()] != own) reject("the ranks have not passed on this engine's challenge");
    for (int rank = 0; rank < engines.size(); ++rank) {
      if (!job.verifies(proofs[rank], "peer", named(rank))) {
        fail(SIDELANE_UNAVAILABLE, "the engines of ranks {} and {} have different keys; give all of them one",
             engines.rank(), rank);
      }
    }
  });
  std::uint64_t token = 0;
  std::memcpy(&token, job.sign("token", {}).data(), sizeof token);
  return token;
}

Channel reach_engine(std::span<const SocketAddress> addresses, const Key& key, Clock::duration time_limit) {
  const Clock::time_point deadline = Clock::now() + time_limit;
  for (std::size_t turn = 0;; ++turn) {
    const SocketAddress& address = addresses[turn % addresses.size()];
    Connecting connecting(address);
    const int error = connecting.result(2s);
    if (error == 0) {
      try {
        Channel channel(std::move(connecting.socket()));
        seek_admission(channel, key, Clock::now() + time_to_be_admitted);
        return channel;
      } catch (const Error& refusal) {
        fail(SIDELANE_UNAVAILABLE, "not admitted by the engine at {}: {}", address.text(), refusal.what());
      }
    }
    if ((turn + 1) % addresses.size() != 0) continue;
    if (Clock::now() >= deadline) {
      fail(SIDELANE_UNAVAILABLE,
           "no engine answers at {}: {}; start sidelaned --listen there, or correct SIDELANE_DPU",
           address.text(), error_text(error == EINPROGRESS ? ETIMEDOUT : error));
    }
    std::this_thread::sleep_for(50ms);
  }
}

std::vector<SocketAddress> dpu_addresses(std::string_view setting, std::string_view interface) {
  if (setting.empty())
    fail(SIDELANE_UNAVAILABLE, "SIDELANE_DPU is not set; set it to the engine's HOST[:PORT] or to +N[:PORT]");
  const HostAndPort where = HostAndPort::parse(setting, default_port);
  if (!where.host.starts_with('+')) return where.resolve();
  std::uint32_t offset = 0;
  const char* end = where.host.data() + where.host.size();
  if (const auto parsed = std::from_chars(where.host.data() + 1, end, offset);
      parsed.ec != std::errc() || parsed.ptr != end)
    reject("SIDELANE_DPU: '{}' is not +N, with N a whole number", where.host);
  std::vector<SocketAddress> addresses = beside_own_addresses(offset, where.port, interface);
  if (addresses.empty())
    fail(SIDELANE_UNAVAILABLE, "SIDELANE_DPU: no IPv4 address of this host stays on its subnet with {}",
         where.host);
  return addresses;
}

}  // namespace sidelane::core
