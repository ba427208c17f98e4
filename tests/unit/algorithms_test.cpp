// Every algorithm through the checker.
#include <fmt/core.h>
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include "checker/checker.hpp"
#include "support/model.hpp"
#include "support/scenarios.hpp"

namespace sidelane::test {
namespace {

struct Pairing {
  core::Collective collective;
  const core::Algorithm* algorithm;
};

std::vector<Pairing> all_pairings() {
  std::vector<Pairing> pairings;
  for (std::size_t i = 0; i < core::collective_count; ++i) {
    const auto collective = static_cast<core::Collective>(i);
    for (const core::Algorithm* algorithm : algorithms_for(collective))
      pairings.push_back({collective, algorithm});
  }
  return pairings;
}

std::vector<core::Neighbors> grid(int ranks, int rows, bool periodic) {
  while (ranks % rows != 0) --rows;
  std::vector<core::Neighbors> neighbors(ranks);
  for (int rank = 0; rank < ranks; ++rank)
    neighbors[rank] = core::grid_neighbors(rank, std::array{rows, ranks / rows}, periodic);
  return neighbors;
}

int draw(int least, int most) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(least, most + 1));
}

Sketch draw_sketch(core::Collective collective) {
  const int ranks = draw(1, 64);
  const int hosts = draw(1, ranks);
  Sketch sketch{collective, std::vector<int>(ranks), draw(0, ranks - 1), draw(0, 1) == 1};
  for (int& host : sketch.hosts) host = draw(1, hosts);
  sketch.elements =
      draw(0, traits(collective).send == core::Parts::one && traits(collective).reduces() ? 300 : 12);
  sketch.element = *rc::gen::element(1, 2, 3);
  sketch.segment = *rc::gen::element(1, 4, 7, 1000);
  // Networks on which these few bytes take every radix, tree and pipeline.
  sketch.costs = {*rc::gen::element(0.0, 3.0, 10.0, 1000.0),
                  1,
                  *rc::gen::element(0.001, 0.1, 10.0),
                  1,
                  *rc::gen::element(1U, 5U, 64U),
                  *rc::gen::element(1.0, 2.0),
                  draw(0, 3) == 0};
  sketch.seed = draw(0, 1000000);
  sketch.neighbors =
      draw(0, 1) == 0 ? random_graph(ranks, sketch.seed) : grid(ranks, draw(1, 8), draw(0, 1) == 1);
  return sketch;
}

class Algorithms : public testing::TestWithParam<Pairing> {
 protected:
  static std::string fault(const Sketch& sketch) {
    return find_fault(plan_scenario(sketch, *GetParam().algorithm)).value_or("");
  }
};

// The seed is RC_PARAMS's, which CMake sets.
TEST_P(Algorithms, AreRightInRandomCases) {
  EXPECT_TRUE(rc::check([] { RC_ASSERT(fault(draw_sketch(GetParam().collective)) == ""); }));
}

TEST_P(Algorithms, AreRightAtEverySizeUpTo64) {
  for (int ranks = 1; ranks <= 64; ++ranks) {
    Sketch sketch{GetParam().collective, std::vector<int>(ranks), ranks / 2, ranks % 2 == 0, 3, 1, 2};
    for (int rank = 0; rank < ranks; ++rank) sketch.hosts[rank] = rank % 5;
    sketch.neighbors = grid(ranks, 2, true);
    EXPECT_EQ(fault(sketch), "") << ranks << " ranks";
  }
}

class AtScale : public Algorithms {
 protected:
  // Hosts of 24 ranks, so that the last one is not full. Blocks are one element, and an allreduce's vector
  // 300.
  static void check_at(int ranks) {
    Sketch sketch{GetParam().collective, std::vector<int>(ranks), ranks / 3};
    for (int rank = 0; rank < ranks; ++rank) sketch.hosts[rank] = rank / 24;
    sketch.elements = sketch.collective == core::Collective::allreduce ? 300 : 1;
    sketch.neighbors = grid(ranks, 64, true);
    EXPECT_EQ(fault(sketch), "");
  }
};

TEST_P(AtScale, Of1000) { check_at(1000); }
TEST_P(AtScale, Of4096) { check_at(4096); }

// Every algorithm runs a regular collective.
std::vector<Pairing> regular_pairings() {
  std::vector<Pairing> pairings = all_pairings();
  std::erase_if(pairings, [](const Pairing& pairing) {
    return traits(pairing.collective).form != core::Form::regular;
  });
  return pairings;
}

std::string name_of(const testing::TestParamInfo<Pairing>& pairing) {
  return fmt::format("{}_{}", traits(pairing.param.collective).name, pairing.param.algorithm->name);
}

INSTANTIATE_TEST_SUITE_P(All, Algorithms, testing::ValuesIn(all_pairings()), name_of);
INSTANTIATE_TEST_SUITE_P(All, AtScale, testing::ValuesIn(regular_pairings()), name_of);

}  // namespace
}  // namespace sidelane::test
