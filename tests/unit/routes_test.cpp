// Who runs a call.
#include <gmock/gmock.h>

#include "config/tuning_table.hpp"
#include "routing/route_table.hpp"

namespace sidelane::test {
namespace {

using core::CallForm;
using core::Client;
using core::Collective;
using core::RouteTable;
using core::Runner;

const std::array teams = std::to_array<core::TeamFacts>({{1, 1, core::Sharing::all},
                                                         {2, 1, core::Sharing::all},
                                                         {2, 2, core::Sharing::none},
                                                         {8, 1, core::Sharing::none},
                                                         {8, 4, core::Sharing::some},
                                                         {128, 1, core::Sharing::all},
                                                         {100000, 1000, core::Sharing::some}});

void for_each_kind(const auto& visit) {
  for (std::size_t i = 0; i < core::collective_count; ++i) {
    for (const CallForm form : {CallForm::blocking, CallForm::nonblocking}) {
      SCOPED_TRACE(traits(static_cast<Collective>(i)).name);
      visit(static_cast<Collective>(i), form);
    }
  }
}

TEST(Routes, CoverAllSizesWithARunnerThatTheTeamHas) {
  for (const core::TeamFacts& team : teams) {
    for (const core::Offload offload : {core::Offload::automatic, core::Offload::all}) {
      const RouteTable table({{}, Client::mpi, offload}, team);
      for_each_kind([&](Collective collective, CallForm form) {
        const std::vector<core::Route>& rows = table.rows(collective, form);
        EXPECT_TRUE(
            std::is_sorted(rows.begin(), rows.end(), [](auto& a, auto& b) { return a.up_to < b.up_to; }));
        EXPECT_EQ(rows.back().up_to, core::Bounds::unlimited);
        for (const core::Route& row : rows) {
          EXPECT_NE(row.why, "");
          EXPECT_EQ(row.algorithm->pattern, traits(collective).pattern);
          EXPECT_TRUE(row.runner != Runner::shared_memory || team.sharing == core::Sharing::all);
          EXPECT_TRUE(row.runner != Runner::hierarchical || team.sharing == core::Sharing::some);
          EXPECT_TRUE(row.runner != Runner::library || offload != core::Offload::all);
          EXPECT_TRUE(form == CallForm::blocking || row.runner == Runner::library ||
                      row.runner == Runner::executor);
        }
      });
    }
  }
}

TEST(Routes, OfTheNativeApiNeverNameTheLibrary) {
  const auto rules = core::rules_from_text("", "sidelane-tuning 1\nallreduce 1- 1- 0- ring none");
  for (const core::TeamFacts& team : teams) {
    const RouteTable table({rules, Client::native, core::Offload::off}, team);
    for_each_kind([&](Collective collective, CallForm form) {
      for (const core::Route& row : table.rows(collective, form)) EXPECT_NE(row.runner, Runner::library);
    });
  }
}

// The ranks of such a call may know unlike sizes.
TEST(Routes, GiveACallWithSpareRoomOneRunnerForAllSizes) {
  for (const core::TeamFacts& team : teams) {
    const RouteTable table({{}, Client::mpi}, team);
    for_each_kind([&](Collective collective, CallForm form) {
      if (!traits(collective).allows_spare_room()) return;
      for (const core::Route& row : table.rows(collective, form))
        EXPECT_TRUE(row.up_to == 0 || row.runner == table.find(collective, form, 1).runner);
    });
  }
}

TEST(Routes, ChangeOnlyWhereARuleSays) {
  const core::TeamFacts team{4, 1, core::Sharing::all};
  const RouteTable defaults({{}, Client::mpi}, team);
  const RouteTable table({core::rules_from_text("bcast:1K-2K=pipelined",
                                                "sidelane-tuning 1\n"
                                                "alltoall 4 1 64K-1M pairwise none\n"
                                                "allreduce 5 1 0- ring none"),
                          Client::mpi},
                         team);
  for_each_kind([&](Collective collective, CallForm form) {
    for (const std::uint64_t bytes : {0, 8, 1023, 1024, 2048, 2049, 65535, 65536, 1 << 20, (1 << 20) + 1}) {
      core::Route route = table.find(collective, form, bytes);
      const core::Route& before = defaults.find(collective, form, bytes);
      if (collective == Collective::bcast && bytes >= 1024 && bytes <= 2048) {
        EXPECT_EQ(route.runner, Runner::executor);
        EXPECT_EQ(route.algorithm->name, "pipelined");
      } else if (collective == Collective::alltoall && bytes >= 65536 && bytes <= 1 << 20) {
        EXPECT_EQ(route.runner, Runner::library);
      } else {
        route.up_to = before.up_to;
        EXPECT_TRUE(route == before) << bytes << " bytes";
      }
    }
  });
}

TEST(Routes, LeaveASlowerNetworkToTheLibraryButNotAHost) {
  const core::JobFacts job{{}, Client::mpi, core::Offload::automatic, core::NetworkKind::slower_than_library};
  EXPECT_EQ(RouteTable(job, {8, 4, core::Sharing::some})
                .find(Collective::alltoall, CallForm::nonblocking, 8)
                .reason,
            core::Reason::slower_network);
  EXPECT_EQ(
      RouteTable(job, {2, 1, core::Sharing::all}).find(Collective::alltoall, CallForm::blocking, 8).runner,
      Runner::shared_memory);
}

}  // namespace
}  // namespace sidelane::test
