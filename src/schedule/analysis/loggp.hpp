// Predicts a collective's cost by running its schedules in the LogGP model.
#pragma once

#include <cstdint>

#include "schedule/analysis/scenario.hpp"

namespace sidelane::core {

// Times are in seconds.
struct Link {
  double latency;             // L
  double overhead;            // o: processor time per message, at each end
  double gap;                 // g: least time between two messages
  double per_byte;            // G
  std::uint64_t eager_limit;  // larger messages wait for their receive, and cost a round trip first
};

struct Machine {
  Link network;  // one link per host, which its ranks share
  Link local;    // within a host; the receiver's processor does the moving
  double copy_per_byte;
};

// Counts are those of the rank that has most.
struct Prediction {
  double seconds = 0;
  std::uint64_t steps = 0;
  std::uint64_t bytes_sent = 0;
  std::uint64_t connections = 0;   // peers on other hosts
  std::uint64_t memory_bytes = 0;  // scratch space and the schedule itself
};

// The scenario must be free of faults.
Prediction simulate(const Scenario& scenario, const Machine& machine);

}  // namespace sidelane::core
