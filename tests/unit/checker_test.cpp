// The checker must reject schedules that are broken on purpose.
#include <gmock/gmock.h>

#include "checker/checker.hpp"
#include "support/scenarios.hpp"

namespace sidelane::test {
namespace {

using core::Action;
using core::Collective;
using core::Edge;
using core::Step;
using testing::HasSubstr;

using Damage = std::function<void(std::vector<Step>&, std::vector<Edge>&)>;

// Damages rank 1's schedule, or every rank's.
std::string fault_after(Collective collective, std::string_view algorithm, const Damage& damage,
                        bool everywhere = false) {
  core::Scenario scenario =
      plan_scenario({collective, std::vector<int>(4), 0, false, 8, 2}, find_algorithm(collective, algorithm));
  EXPECT_EQ(find_fault(scenario), std::nullopt);
  for (core::RankPlan& plan : scenario) {
    if (!everywhere && plan.team.rank != 1) continue;
    std::vector<Step> steps(plan.schedule.steps().begin(), plan.schedule.steps().end());
    std::vector<Edge> edges;
    for (core::StepId id = 0; id < steps.size(); ++id) {
      for (const core::StepId next : plan.schedule.followers(id)) edges.push_back({id, next});
    }
    damage(steps, edges);
    plan.schedule = core::Schedule(steps, edges, plan.schedule.scratch_bytes());
  }
  return find_fault(scenario).value_or("accepted");
}

Step& first(std::vector<Step>& steps, Action action) {
  return *std::find_if(steps.begin(), steps.end(), [&](const Step& step) { return step.action == action; });
}

std::string alltoall_fault(const Damage& damage) {
  return fault_after(Collective::alltoall, "pairwise", damage);
}
std::string ring_fault(const Damage& damage) { return fault_after(Collective::allreduce, "ring", damage); }

TEST(Checker, RejectsAMissingSend) {
  EXPECT_THAT(alltoall_fault([](auto& steps, auto&) { steps.erase(steps.begin()); }),
              HasSubstr("that rank 1 never sends"));
}

TEST(Checker, RejectsAMissingReceive) {
  EXPECT_THAT(alltoall_fault([](auto& steps, auto&) { steps.erase(steps.begin() + 1); }),
              HasSubstr("that rank 1 never receives"));
}

TEST(Checker, RejectsUnequalSizes) {
  EXPECT_THAT(alltoall_fault([](auto& steps, auto&) { --first(steps, Action::send).bytes; }),
              HasSubstr("sends 15 bytes where rank 2 receives 16"));
}

TEST(Checker, RejectsTheWrongBlock) {
  EXPECT_THAT(alltoall_fault([](auto& steps, auto&) { first(steps, Action::send).source_offset = 0; }),
              HasSubstr("has the wrong inputs"));
}

TEST(Checker, RejectsAnOutputThatIsNeverWritten) {
  EXPECT_THAT(alltoall_fault([](auto& steps, auto&) { steps.pop_back(); }),
              HasSubstr("rank 1 output element 16 has the wrong inputs"));
}

TEST(Checker, RejectsAStepOutsideItsBuffer) {
  EXPECT_THAT(alltoall_fault([](auto& steps, auto&) { first(steps, Action::receive).target_offset = 49; }),
              HasSubstr("leaves its buffer"));
}

TEST(Checker, RejectsAWriteToTheSendBuffer) {
  EXPECT_THAT(alltoall_fault(
                  [](auto& steps, auto&) { first(steps, Action::receive).target_space = core::Space::send; }),
              HasSubstr("writes the send buffer"));
}

TEST(Checker, RejectsUnorderedWrites) {
  EXPECT_THAT(alltoall_fault([](auto& steps, auto&) { steps.back().target_offset = 0; }),
              HasSubstr("race for one range"));
}

TEST(Checker, RejectsAMissingDependency) {
  EXPECT_THAT(ring_fault([](auto&, auto& edges) { edges.erase(edges.begin()); }),
              HasSubstr("race for one range"));
}

TEST(Checker, RejectsADroppedTerm) {
  EXPECT_THAT(
      ring_fault([](auto& steps, auto&) { first(steps, Action::receive_reduce).action = Action::receive; }),
      HasSubstr("has the wrong inputs"));
}

TEST(Checker, RejectsASplitElement) {
  EXPECT_THAT(ring_fault([](auto& steps, auto&) { ++first(steps, Action::send).source_offset; }),
              HasSubstr("splits an element"));
}

// Every rank finishes sending before it receives, which works only as long as credits last.
TEST(Checker, RejectsADeadlockThatCreditsWouldHide) {
  EXPECT_THAT(fault_after(
                  Collective::alltoall, "pairwise",
                  [](auto&, auto& edges) {
                    edges.push_back({0, 1});
                  },
                  true),
              HasSubstr("deadlock"));
}

TEST(Checker, RejectsRanksThatSumInDifferentOrders) {
  const Damage swap_operands = [](auto& steps, auto&) {
    first(steps, Action::receive_reduce).side = core::Side::right;
  };
  EXPECT_THAT(fault_after(Collective::allreduce, "recursive_doubling", swap_operands),
              HasSubstr("in different orders"));
}

TEST(Checker, RejectsABarrierThatLetsRanksThrough) {
  EXPECT_THAT(fault_after(Collective::barrier, "dissemination", [](auto&, auto& edges) { edges.clear(); }),
              HasSubstr("can leave the barrier before"));
}

}  // namespace
}  // namespace sidelane::test
