// A rank's transports, and which one reaches which peer.
#pragma once

#include <memory>
#include <vector>

#include "bootstrap/bootstrap.hpp"
#include "config/settings.hpp"
#include "transport/transport.hpp"

namespace sidelane::core {

class SharedBuffers;
class ShmTransport;
class FabricTransport;

struct Route : Transport::Abilities {
  Transport* transport = nullptr;
};

class Network {
 public:
  // Collective. `job` is a secret that all ranks have, and frames without it are dropped.
  // If all ranks ask for several `workers`, that many threads share out the peers on other hosts.
  Network(const Bootstrap& bootstrap, const Settings& settings, std::uint64_t job, int workers = 1);
  // Over given transports. Without a `local` one, `remote` reaches all ranks.
  Network(Peer self, std::vector<int> host_of, Transport& remote, Transport* local = nullptr);
  Network(const Network&) = delete;
  ~Network();

  [[nodiscard]] Peer self() const { return self_; }
  // For each rank, the lowest rank on its host.
  [[nodiscard]] std::span<const int> host_of() const { return host_of_; }
  [[nodiscard]] bool has_shared_memory() const { return shm_ != nullptr; }
  [[nodiscard]] std::span<Transport* const> transports() const { return transports_; }
  [[nodiscard]] const Route& route(Peer peer) const {
    if (local_.transport != nullptr && host_of_[index(peer)] == host_of_[index(self_)]) return local_;
    return remote_[(index(self_) + index(peer)) % remote_.size()];  // the same at both ends
  }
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
  Route add(Transport& transport, std::optional<std::uint64_t> eager_limit);

  Peer self_;
  std::vector<int> host_of_;
  std::unique_ptr<ShmTransport> shm_;
  std::vector<std::unique_ptr<FabricTransport>> fabrics_;
  std::vector<std::unique_ptr<Transport>> threaded_;  // one for each, if there are several
  std::vector<Transport*> transports_;
  Route local_;
  std::vector<Route> remote_;
};

// Collective. A random number for Network's `job`.
inline std::uint64_t draw_job_token(const Bootstrap& bootstrap) {
  return bootstrap.gather(random_number())[0];
}

// `bytes` as whole pages. Throws if the host could never back them.
std::size_t allocation_size(std::size_t bytes);

}  // namespace sidelane::core
