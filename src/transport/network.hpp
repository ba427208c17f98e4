// A rank's transports, and which one reaches which peer.
#pragma once

#include <memory>
#include <vector>

#include "base/bootstrap.hpp"
#include "base/settings.hpp"
#include "transport/transport.hpp"

namespace sidelane::core {

class ShmTransport;
class FabricTransport;

struct Route : Transport::Abilities {
  Transport* transport = nullptr;
};

class Network {
 public:
  // Collective.
  Network(const Bootstrap& bootstrap, const Settings& settings);
  Network(const Network&) = delete;
  ~Network();

  [[nodiscard]] Peer self() const { return self_; }
  // For each rank, the lowest rank on its host.
  [[nodiscard]] std::span<const int> host_of() const { return host_of_; }
  [[nodiscard]] bool has_shared_memory() const { return shm_ != nullptr; }
  [[nodiscard]] std::span<Transport* const> transports() const { return transports_; }
  [[nodiscard]] const Route& route(Peer peer) const {
    return shm_ && host_of_[index(peer)] == host_of_[index(self_)] ? local_ : remote_;
  }
  // "shm", "net on eth0", or both.
  [[nodiscard]] std::string description() const;

  // Memory that each transport can use without a copy or a new registration, until forget().
  Mapping allocate(std::size_t bytes);
  void forget(const Mapping& memory);

  // Delivers what has been sent, waiting no longer than `deadline`. After this nothing touches any buffer.
  void close(TransportEvents& events, Clock::time_point deadline);

 private:
  Route add(Transport& transport, const Settings& settings);

  Peer self_;
  std::vector<int> host_of_;
  std::unique_ptr<ShmTransport> shm_;
  std::unique_ptr<FabricTransport> fabric_;
  std::vector<Transport*> transports_;
  Route local_;
  Route remote_;
};

}  // namespace sidelane::core
