// A rank's transports, and which one reaches which peer.
#pragma once

#include <memory>
#include <vector>

#include "bootstrap/host_map.hpp"
#include "config/settings.hpp"
#include "transport/transport.hpp"

struct fi_info;

namespace sidelane::core {

class SharedBuffers;
class SharedFile;
class ShmTransport;
class FabricTransport;

struct PeerRoute : Transport::Abilities {
  Transport* transport = nullptr;
};

class Network {
 public:
  // Collective. `job` is a secret that all ranks have, and frames without it are dropped.
  // If all ranks ask for several `workers`, that many threads share out the peers on other hosts.
  // Unless it is given a `file` that starts with shared_bytes() for it, it makes one.
  Network(const Bootstrap& bootstrap, const Settings& settings, const HostMap& where, std::uint64_t job,
          int workers = 1, std::shared_ptr<SharedFile> file = nullptr);
  // Over given transports. Without a `local` one, `remote` reaches all ranks.
  Network(Peer self, Hosts hosts, Transport& remote, Transport* local = nullptr);
  Network(const Network&) = delete;
  ~Network();

  // Zero if it has no use for shared memory.
  static std::size_t shared_bytes(const Settings& settings, const HostMap& where);

  [[nodiscard]] Peer self() const { return self_; }
  [[nodiscard]] std::size_t size() const { return static_cast<std::size_t>(hosts_.ranks()); }
  [[nodiscard]] const Hosts& hosts() const { return hosts_; }
  [[nodiscard]] bool has_shared_memory() const { return shm_ != nullptr; }
  [[nodiscard]] std::span<Transport* const> transports() const { return transports_; }
  [[nodiscard]] const PeerRoute& route(Peer peer) const {
    if (local_.transport != nullptr && hosts_.of(static_cast<int>(peer)) == own_host_) return local_;
    return remote_[(index(self_) + index(peer)) % remote_.size()];  // the same at both ends
  }
  // What the transport between hosts has opened. Null without one.
  [[nodiscard]] const fi_info* device() const;
  [[nodiscard]] bool is_over_tcp() const;
  [[nodiscard]] bool is_within_machine() const;
  // "shm", "net on eth0", or both.
  [[nodiscard]] std::string description() const;

  // Not with several workers. Memory that each transport can use without a copy or a new registration, until
  // forget().
  SharedMemory allocate(std::size_t bytes);
  void forget(const Mapping& memory);
  // Null without shared memory.
  [[nodiscard]] std::shared_ptr<SharedBuffers> shared_buffers() const;

  // After this nothing touches any buffer, and there are no transports.
  void disconnect();

 private:
  // For a table that is the same on all ranks: a read-only copy, which the ranks of a host share.
  Mapping keep_once(std::span<const std::byte> table);
  PeerRoute add(Transport& transport, std::optional<std::uint64_t> eager_limit);

  Peer self_;
  Hosts hosts_;
  int own_host_ = hosts_.of(static_cast<int>(self_));
  std::shared_ptr<SharedFile> file_;
  std::unique_ptr<ShmTransport> shm_;
  std::vector<std::unique_ptr<FabricTransport>> fabrics_;
  std::vector<std::unique_ptr<Transport>> threaded_;  // one for each, if there are several
  std::vector<Transport*> transports_;
  PeerRoute local_;
  std::vector<PeerRoute> remote_;
};

// `bytes` as whole pages. Throws if the host could never back them.
std::size_t allocation_size(std::size_t bytes);

}  // namespace sidelane::core
