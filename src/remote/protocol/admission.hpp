// Challenge and response: each side proves that it has the key, over nonces from both, without sending it.
#pragma once

#include "base/socket.hpp"
#include "bootstrap/bootstrap.hpp"
#include "remote/protocol/channel.hpp"

namespace sidelane::core {

// The client's side. A channel over TCP is sealed afterwards.
void seek_admission(Channel& channel, const Key& key, Clock::time_point deadline);

// The engine's side, in two steps so that it never waits.
class Authenticator {
 public:
  // Sends the challenge.
  explicit Authenticator(Channel& channel);
  // Throws unless `answer` proves the key.
  void admit(Channel& channel, const control::Message& answer, const Key& key) const;

 private:
  Key::Bytes nonce_ = Key::nonce();
};

// Collective, among a job's engines. Throws on all unless all have the key. Returns a token for their frames,
// which follows from the key and is itself never gathered.
std::uint64_t admit_one_another(const Bootstrap& engines, const Key& key);

// Connects to a DPU's engine at any of `addresses` and is admitted. It waits for one that is still starting.
Channel reach_engine(std::span<const SocketAddress> addresses, const Key& key, Clock::duration time_limit);

// The addresses that a SIDELANE_DPU value may mean. `interface` may name the one that "+N" counts from.
std::vector<SocketAddress> dpu_addresses(std::string_view setting, std::string_view interface);

}  // namespace sidelane::core
