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

  void spend(const Profile::Row& row, Column column, std::chrono::nanoseconds time) {
    profile.add(row, Column::mpi_ns, time);
    profile.add(row, column, time);
  }
  std::vector<std::string_view> kinds() {
    std::vector<std::string_view> found;
    for (const Advice& advice : advise(totals, &profile, 2)) found.push_back(advice.kind);
    return found;
  }
  std::string text(std::size_t index) { return advise(totals, &profile, 2).at(index).text; }

  static constexpr Profile::Row tiny_sum{kind_of(Collective::allreduce), false, 0};
  static constexpr Profile::Row large_alltoall{kind_of(Collective::alltoall), false, 4};
  static constexpr Profile::Row large_receive{kind_of(core::message_receive), true, 4};
  Counters totals;
  Profile profile;
};

TEST_F(Advising, LittleTimeInMpiNeedsNone) {
  spend(large_alltoall, Column::moving_ns, 1s);
  EXPECT_THAT(kinds(), IsEmpty());
  EXPECT_THAT(summarise(totals, profile, 2), HasSubstr("5% of the run (0.50 s a rank) in MPI"));
}

TEST_F(Advising, SmallOrLateCallsAreNoReasonToChangeCode) {
  spend(tiny_sum, Column::moving_ns, 4s);
  spend(large_alltoall, Column::late_ns, 4s);
  EXPECT_THAT(kinds(), ElementsAre("latency_bound", "late_ranks"));
}

TEST_F(Advising, SettingsComeFirstAndCodeLast) {
  spend(large_alltoall, Column::moving_ns, 4s);
  spend(large_receive, Column::moving_ns, 3s);
  profile.add(large_receive, Column::at_once_ns, 2s);
  profile.add(Total::between_hosts_ns, 7s);
  profile.add(Total::progress_would_ns, 1s);
  EXPECT_THAT(kinds(), ElementsAre("progress", "wire_bound", "blocking", "waits_at_once"));
  EXPECT_THAT(text(0), HasSubstr("Set SIDELANE_PROGRESS=on"));
  EXPECT_THAT(text(2), HasSubstr("MPI_Ialltoall"));
}

TEST_F(Advising, ProgressMustPayForItsLocks) {
  profile.add(Total::progress_would_ns, 1s);
  profile.add(tiny_sum, Column::calls, 10'000'000U);
  EXPECT_THAT(kinds(), IsEmpty());
}

TEST_F(Advising, NamesTheSettingThatKeptCollectivesInTheLibrary) {
  totals.add(Collective::alltoall, Reason::gpu_aware_library, 1U);
  for (const Total total : {Total::progress_would_ns, Total::offload_would_ns}) profile.add(total, 1s);
  EXPECT_THAT(kinds(), ElementsAre("offload"));
  EXPECT_THAT(text(0), HasSubstr("SIDELANE_BUFFERS=host"));
}

TEST_F(Advising, WorkOnASharedCoreIsChargedAgainstTheGain) {
  profile.add(Total::shared_core_ns, 3s);
  EXPECT_THAT(kinds(), ElementsAre("no_progress", "shared_core"));
  EXPECT_THAT(summarise(totals, profile, 2), HasSubstr("cost about 15%"));
  profile.add(Total::saved_ns, 5s);
  EXPECT_THAT(kinds(), ElementsAre("shared_core"));
  EXPECT_THAT(summarise(totals, profile, 2), HasSubstr("saved about 10%"));
}

TEST_F(Advising, AJobWithoutMpiIsToldNothingOfIt) {
  totals.add(Collective::allreduce, Counters::Measure::blocking_ns, 10s);
  EXPECT_THAT(advise(totals, nullptr, 2).at(0).text, testing::Not(HasSubstr("MPI")));
}

}  // namespace
}  // namespace sidelane::mpi
