// Programs for the card, through their checker.
#include "checker/card_checker.hpp"
#include "support/model.hpp"
#include "support/ranks.hpp"
#include "support/scenarios.hpp"

namespace sidelane::test {
namespace {

using core::CardProgram;
using core::Collective;
using testing::HasSubstr;

struct Compiled {
  explicit Compiled(const Sketch& sketch, std::uint64_t atomic_bytes = 2, std::size_t slots = 1000)
      : scenario(plan_scenario(sketch, *algorithms_for(sketch.collective)[0])) {
    for (const core::RankPlan& plan : scenario)
      programs.push_back(compile_for_card(plan.shape, plan.team, atomic_bytes, slots));
  }

  [[nodiscard]] std::string fault(int seeds) const {
    for (int seed = 0; seed < seeds; ++seed) {
      for (const core::WorkOrder order : {core::WorkOrder::by_threshold, core::WorkOrder::by_submission}) {
        if (const auto found = find_card_fault(scenario, programs, order, seed)) return *found;
      }
    }
    return "";
  }

  core::Scenario scenario;
  std::vector<CardProgram> programs;
};

Sketch on_ranks(Collective collective, int ranks, std::uint64_t elements = 5) {
  Sketch sketch{collective, std::vector<int>(ranks), ranks / 2, false, elements};
  for (int rank = 0; rank < ranks; ++rank) sketch.hosts[rank] = rank % 7;
  sketch.seed = ranks;
  sketch.neighbors = random_graph(ranks, sketch.seed);
  return sketch;
}

TEST(CardPrograms, AreRightInAnyOrderOfEvents) {
  for (std::size_t i = 0; i < core::collective_count; ++i) {
    const auto collective = static_cast<Collective>(i);
    if (traits(collective).reduces() && collective != Collective::reduce &&
        collective != Collective::allreduce)
      continue;
    for (const int ranks : {2, 3, 4, 5, 8, 11, 19}) {
      for (const bool in_place : {false, true}) {
        Sketch sketch = on_ranks(collective, ranks);
        sketch.in_place = in_place;
        EXPECT_EQ(Compiled(sketch).fault(ranks < 8 ? 6 : 1), "")
            << traits(collective).name << " on " << ranks;
      }
    }
  }
}

TEST(CardPrograms, PassALargeBroadcastOnInSegments) {
  Sketch sketch = on_ranks(Collective::bcast, 4, 2 << 20);
  const Compiled compiled(sketch);
  EXPECT_GT(compiled.programs[3].sources.at(2).arrivals.size(), 2);
  EXPECT_EQ(compiled.fault(1), "");
}

TEST(CardPrograms, AreRefusedWithTheReason) {
  const auto why = [](Collective collective, auto... limits) {
    return error_of([&] { Compiled(on_ranks(collective, 8, 100), limits...); });
  };
  EXPECT_THAT(why(Collective::scan), HasSubstr("needs the processor"));
  EXPECT_THAT(why(Collective::reduce, 1), HasSubstr("needs the processor"));  // to reuse scratch space
  EXPECT_THAT(why(Collective::allreduce, 0), HasSubstr("no such atomic"));
  EXPECT_THAT(why(Collective::allreduce, 1, 99), HasSubstr("do not fit"));
  EXPECT_THAT(why(Collective::alltoall, 0, 13), HasSubstr("needs 14 of the card's slots, and 13 are free"));
}

TEST(CardChecker, FindsFaults) {
  const auto fault = [](Collective collective, const auto& spoil) {
    Compiled compiled(on_ranks(collective, 4));
    spoil(compiled.programs[0]);
    return compiled.fault(100);
  };
  EXPECT_THAT(fault(Collective::alltoall, [](CardProgram& p) { p.work[0].trigger.threshold = 1; }),
              HasSubstr("outside its round"));
  EXPECT_THAT(fault(Collective::allgather, [](CardProgram& p) { --p.work.back().trigger.threshold; }),
              testing::AnyOf(HasSubstr("changes on the way"), HasSubstr("wrong result")));
  Compiled idle(on_ranks(Collective::barrier, 4));
  std::ranges::fill(idle.programs, CardProgram{.totals = {0, 0}});
  EXPECT_THAT(idle.fault(1), HasSubstr("early"));
  EXPECT_THAT(
      fault(Collective::allgather,
            [](CardProgram& p) { ++p.work.back().trigger.threshold, ++p.work.back().trigger.threshold; }),
      HasSubstr("deadlock"));
  EXPECT_THAT(fault(Collective::allgather, [](CardProgram& p) { p.work[1].counter = CardProgram::ready; }),
              HasSubstr("circle"));
}

}  // namespace
}  // namespace sidelane::test
