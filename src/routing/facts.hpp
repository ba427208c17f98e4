// All that a route table follows from. Each fact is the same on all ranks of a team.
#pragma once

#include <compare>
#include <optional>
#include <vector>

#include "algorithms/catalogue.hpp"

namespace sidelane::core {

struct Bounds {
  static constexpr std::uint64_t unlimited = ~std::uint64_t{0};
  std::uint64_t least = 0;
  std::uint64_t most = unlimited;

  [[nodiscard]] bool holds(std::uint64_t value) const { return value >= least && value <= most; }
  friend bool operator==(const Bounds&, const Bounds&) = default;
};

// Which forms of a call a tuning table gives to Sidelane.
enum class Offloaded { none, nonblocking, all, blocking };

struct TuningRule {
  Collective collective{};
  Bounds ranks;
  Bounds hosts;
  Bounds bytes;
  const Algorithm* algorithm = nullptr;
  std::optional<Offloaded> offloaded;  // none in SIDELANE_ALGORITHMS
};

enum class Offload { automatic, all, off, nonblocking };

// Only MPI has a library to leave calls to, and only there a blocking call never matches a posted one.
enum class Client { native, mpi };

enum class NetworkKind {
  tcp,
  rdma,
  slower_than_library  // the hosts have RDMA, and the engine has got only TCP
};

struct JobFacts {
  std::vector<TuningRule> rules;  // the first that fits a call wins
  Client client = Client::native;
  Offload offload = Offload::automatic;
  NetworkKind network = NetworkKind::tcp;
  CostModel costs = tcp_costs;  // of the engine's transport between hosts
  bool has_card = false;        // which runs persistent collectives
  bool is_engine_elsewhere = false;
};

// Which of a team's ranks share memory with each other.
enum class Sharing { none, some, all };

constexpr Sharing sharing_of(int ranks, int hosts) {
  if (hosts == 1) return Sharing::all;
  return hosts < ranks ? Sharing::some : Sharing::none;
}

struct TeamFacts {
  int ranks = 1;
  int hosts = 1;
  Sharing sharing = Sharing::none;

  // NOLINTNEXTLINE(modernize-use-nullptr): it takes the comparison's 0 for a pointer
  friend auto operator<=>(const TeamFacts&, const TeamFacts&) = default;
};

}  // namespace sidelane::core
