// All ranks' schedules for one collective, to give to the checker.
#pragma once

#include "algorithms/catalogue.hpp"
#include "schedule/analysis/scenario.hpp"

namespace sidelane::test {

struct Sketch {
  core::Collective collective{};
  std::vector<int> hosts;  // a label for each rank
  int root = 0;
  bool in_place = false;
  std::uint64_t elements = 1;  // in a block; the v and w forms vary it from 0 up to this
  std::uint32_t element = 1;
  std::uint64_t segment = core::default_segment_bytes;
  std::uint64_t seed = 0;
  std::vector<core::Neighbors> neighbors;
  core::CostModel costs = core::rdma_costs;
};

core::Scenario plan_scenario(const Sketch& sketch, const core::Algorithm& algorithm);

}  // namespace sidelane::test
