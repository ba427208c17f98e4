// What messages between hosts cost, from which an algorithm takes its radix, its tree and its segments.
#pragma once

#include "base/function_ref.hpp"
#include "base/system.hpp"

namespace sidelane::core {

// Times are in seconds. All ranks must have the same model, so a job measures none of it.
struct CostModel {
  struct Rounds {
    int radix;
    double seconds;
  };
  struct Pipeline {
    bool is_chain;  // or a double tree
    std::uint64_t segment;
    double seconds;
  };

  // In each round a member sends `bytes` to radix - 1 others.
  [[nodiscard]] Rounds rounds(int members, std::uint64_t bytes) const;
  // The same, where each member has a block for every other, and passes on those of others too.
  [[nodiscard]] int alltoall_radix(int members, std::uint64_t block_bytes) const;
  // A broadcast or reduction in which no link carries a byte twice.
  [[nodiscard]] Pipeline pipeline(int members, std::uint64_t bytes) const;
  // An allreduce as a reduce-scatter and an allgather.
  [[nodiscard]] double in_parts(int members, std::uint64_t bytes) const;
  // Whether those two should go round a ring, which takes more rounds and has one flow on each link.
  [[nodiscard]] bool prefers_ring(int members, std::uint64_t bytes) const;

  // For small data that travels between all members. It changes no bit of any result.
  [[nodiscard]] int exchange_radix(int members, std::uint64_t bytes) const {
    return is_within_machine ? 2 : rounds(members, bytes).radix;
  }

  double latency;
  double overhead;  // processor time for a message, at both ends together
  double per_byte;
  double fastest_per_byte;    // sets the length of segments, as short ones lose most on a fast link
  std::uint64_t eager_limit;  // a longer message first takes a round trip
  double contention = 1;      // how much longer bytes take where several flows meet on each link
  // The hosts are containers on one machine. A round then costs nothing, and every message takes from the
  // same processors.
  bool is_within_machine = false;

 private:
  [[nodiscard]] Rounds fastest(int members, FunctionRef<double(int radix)> message_bytes) const;
};

// TCP is taken for 1 Gbit/s: extra bytes lose more on a slow link than extra rounds do on a fast one.
inline constexpr CostModel tcp_costs{50e-6, 8e-6, 8e-9, 0.5e-9, 64 * KiB, 4.0 / 3};
inline constexpr CostModel rdma_costs{2e-6, 0.3e-6, 0.08e-9, 0.02e-9, 16 * KiB};

constexpr CostModel costs_of(bool is_over_tcp, bool is_within_machine = false) {
  CostModel costs = is_over_tcp ? tcp_costs : rdma_costs;
  costs.is_within_machine = is_over_tcp && is_within_machine;
  return costs;
}

}  // namespace sidelane::core
