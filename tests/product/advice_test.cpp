// The advice for given figures: two ranks that ran for 10 s each.
#include "telemetry/advice.hpp"

#include <gmock/gmock.h>

namespace sidelane::mpi {
namespace {

using namespace std::chrono_literals;
using core::Collective;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using Column = Profile::Column;
using Total = Profile::Total;

class Advising : public testing::Test {
 protected:
  Advising() { totals.add(Counters::JobMeasure::run_ns, 20s); }

  // The first rank's figure is the smaller.
  template <class Amount>
  void add(Amount first, Amount second, auto... where) {
    profile.sum.add(where..., first + second);
    profile.least.add(where..., first);
  }
  void compute(std::chrono::nanoseconds first, std::chrono::nanoseconds second) {
    add(first, second, Total::outside_ns);
    profile.most_outside_ns = second.count();
  }
  std::vector<std::string_view> kinds() {
    std::vector<std::string_view> found;
    for (const Advice& advice : advise(totals, profile)) found.push_back(advice.kind);
    return found;
  }

  static constexpr Profile::Row sum{kind_of(Collective::allreduce), false, 0};
  Counters totals;
  JobProfile profile{.ranks = 2};
};

TEST_F(Advising, TheSummaryClaimsNoGain) {
  add(400ms, 600ms, sum, Column::mpi_ns);
  EXPECT_THAT(kinds(), IsEmpty());
  EXPECT_THAT(summarise(totals, profile),
              testing::AllOf(HasSubstr("5% of the run (0.50 s) in MPI"), testing::Not(HasSubstr("saved"))));
}

TEST_F(Advising, SlowCallsAreNotBlamedOnLateRanks) {
  add(9U, 9U, sum, Column::calls);
  add(8s, 8s, sum, Column::mpi_ns);
  compute(2s, 2s);
  EXPECT_EQ(profile.late_seconds(sum), 0);
  EXPECT_THAT(kinds(), IsEmpty());
}

TEST_F(Advising, ARankThatComputesLongerMakesTheOtherLate) {
  add(9U, 9U, sum, Column::calls);
  add(1s, 5s, sum, Column::mpi_ns);
  compute(5s, 9s);
  add(0s, 4s, Total::blocking_ns);
  add(0s, 4s, Total::unprogressed_ns);
  EXPECT_DOUBLE_EQ(profile.late_seconds(sum), 4);
  EXPECT_THAT(kinds(), ElementsAre("late_ranks"));
  add(0U, 1U, sum, Column::calls);
  EXPECT_EQ(profile.late_seconds(sum), 0);
}

TEST_F(Advising, SettingsComeFirstAndCodeOnlyIfThereIsWorkToOverlap) {
  for (const Total total : {Total::unprogressed_ns, Total::blocking_ns, Total::at_once_ns})
    add(2s, 2s, total);
  EXPECT_THAT(kinds(), ElementsAre("progress"));
  compute(4s, 4s);
  EXPECT_THAT(kinds(), ElementsAre("progress", "blocking", "waits_at_once"));
}

TEST_F(Advising, ProgressMustPayForItsLocks) {
  add(1s, 1s, Total::unprogressed_ns);
  add(5'000'000U, 5'000'000U, sum, Column::calls);
  EXPECT_THAT(kinds(), IsEmpty());
}

TEST_F(Advising, NamesTheSettingThatKeptCollectivesInTheLibrary) {
  totals.add(Collective::alltoall, Reason::offload_off, 1U);
  for (const Total total : {Total::unprogressed_ns, Total::not_offloaded_ns}) add(1s, 1s, total);
  EXPECT_THAT(kinds(), ElementsAre("offload"));
}

}  // namespace
}  // namespace sidelane::mpi
