// How one rank's executor in a daemon reaches the others.
#pragma once

#include "remote/daemon/worker.hpp"
#include "transport/network.hpp"

namespace sidelane::daemon {

class RankNetwork {
 public:
  // Both are collective, and all ranks use the same one. With the first, a rank has transports of its own, as
  // in a thread. With the second, ranks of one process exchange chunks, and the rest use the worker's
  // endpoint.
  RankNetwork(const Bootstrap& engines, const Settings& settings, std::uint64_t job, int peer_workers);
  RankNetwork(const Bootstrap& engines, const Settings& settings, std::uint64_t job, Worker& worker);

  Network& get() { return *network_; }
  [[nodiscard]] const std::string& description() const { return description_; }
  [[nodiscard]] bool is_over_tcp() const { return is_over_tcp_; }
  [[nodiscard]] bool has_peers_nearby() const { return has_peers_nearby_; }

 private:
  std::unique_ptr<Transport> local_;
  std::unique_ptr<Transport> remote_;
  std::optional<Network> network_;
  std::string description_;
  bool is_over_tcp_ = false;
  bool has_peers_nearby_ = false;
};

}  // namespace sidelane::daemon
