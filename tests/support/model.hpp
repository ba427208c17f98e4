// What each collective must do, written down from the MPI standard without any of the engine's algorithms.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "schedule/topology.hpp"

namespace sidelane::test {

using Values = std::vector<std::int32_t>;

// A sum, where the collective reduces.
struct Case {
  core::Collective collective{};
  int ranks = 1;
  int root = 0;
  bool in_place = false;
  std::int64_t count = 0;  // units in a block; the v and w forms vary it from 0 up to this
  std::int64_t unit = 1;   // values in a unit
  std::uint64_t seed = 0;
  std::vector<core::Neighbors> neighbors;

  [[nodiscard]] const core::CollectiveTraits& kind() const { return traits(collective); }
  [[nodiscard]] bool can_be_in_place() const {
    return !kind().on_neighbors() && kind().send != core::Parts::none;
  }
  [[nodiscard]] bool is_in_place(int rank) const {
    return in_place && can_be_in_place() && (!kind().rooted() || rank == root);
  }

  // A rank's two buffers, block by block.
  struct Buffers {
    std::vector<Values> send;
    std::vector<Values> before;  // the receive buffer
    std::vector<Values> after;   // in a reduce-scatter in place, only its start is defined
  };
  [[nodiscard]] Buffers buffers(int rank) const;
  [[nodiscard]] std::string text() const;
};

// A directed graph with parallel edges and loops.
std::vector<core::Neighbors> random_graph(int ranks, std::uint64_t seed);

Values joined(const std::vector<Values>& blocks);

}  // namespace sidelane::test
