// The choice of algorithm, and the costs that the algorithms' files state.
#include "config/tuning_table.hpp"
#include "routing/route_table.hpp"
#include "schedule/analysis/loggp.hpp"
#include "support/ranks.hpp"
#include "support/scenarios.hpp"

namespace sidelane::test {
namespace {

using core::Collective;
using core::KiB;
using core::MiB;
using testing::HasSubstr;

std::vector<int> in_hosts_of(int per_host, int ranks) {
  std::vector<int> labels(ranks);
  for (int rank = 0; rank < ranks; ++rank) labels[rank] = rank / per_host;
  return labels;
}

using Rules = std::vector<core::TuningRule>;

const core::Algorithm& algorithm_of(const Rules& rules, const core::RankPlan& plan) {
  return core::RouteTable({rules}, {plan.team.size(), plan.team.hosts->count()}).algorithm_for(plan.shape);
}

// Also checks that all ranks choose alike.
std::string_view chosen(const Rules& rules, Collective collective, std::uint64_t bytes, int ranks,
                        int per_host = 1) {
  const core::Scenario scenario = plan_scenario({collective, in_hosts_of(per_host, ranks), 1, false, bytes},
                                                *algorithms_for(collective)[0]);
  const auto choice = [&](const core::RankPlan& plan) { return algorithm_of(rules, plan).name; };
  for (const core::RankPlan& plan : scenario) EXPECT_EQ(choice(plan), choice(scenario[0]));
  return choice(scenario[0]);
}

TEST(Selection, IsTheSameOnAllRanksForEveryCollective) {
  for (std::size_t i = 0; i <= static_cast<std::size_t>(Collective::exscan); ++i) {
    for (const std::uint64_t bytes : {0UL, 200UL, 20 * KiB, 3 * MiB})
      EXPECT_NE(chosen({}, static_cast<Collective>(i), bytes, 17), "");
  }
}

TEST(Selection, GoesFromLatencyToBandwidth) {
  const Rules table;
  EXPECT_EQ(chosen(table, Collective::alltoall, 8, 16), "bruck");
  EXPECT_EQ(chosen(table, Collective::alltoall, 8, 16, 4), "host_aware");
  EXPECT_EQ(chosen(table, Collective::alltoall, 64 * KiB, 16), "pairwise");
  EXPECT_EQ(chosen(table, Collective::alltoallv, 8, 16), "pairwise");
  EXPECT_EQ(chosen(table, Collective::allreduce, 8, 16, 16), "recursive_doubling");
  EXPECT_EQ(chosen(table, Collective::allreduce, 256 * KiB, 16, 16), "rabenseifner");
  EXPECT_EQ(chosen(table, Collective::allreduce, 16 * MiB, 16, 16), "ring");
  EXPECT_EQ(chosen(table, Collective::allreduce, 8, 16, 4), "host_aware");
  EXPECT_EQ(chosen(table, Collective::allreduce, 16 * MiB, 16, 4), "multi_leader");
}

TEST(Selection, OverridesApplyInOrderAndWithinTheirRanges) {
  const Rules rules(core::parse_overrides(
      "Allreduce:1k-1MiB=ring, allreduce : 2M- = recursive-doubling;allreduce:-4K=rabenseifner"));
  EXPECT_EQ(chosen(rules, Collective::allreduce, 1023, 4), "rabenseifner");
  EXPECT_EQ(chosen(rules, Collective::allreduce, 1024, 4), "ring");
  EXPECT_EQ(chosen(rules, Collective::allreduce, 2 * MiB, 4), "recursive_doubling");
  EXPECT_EQ(chosen(rules, Collective::bcast, 1024, 4), "host_aware");
}

TEST(Selection, ExplainsABadOverride) {
  const auto error = [](std::string_view text) { return error_of([&] { core::parse_overrides(text); }); };
  EXPECT_THAT(error("alreduce=ring"), HasSubstr("did you mean 'allreduce'?"));
  EXPECT_THAT(error("allreduce=rnig"), HasSubstr("did you mean 'ring'?"));
  EXPECT_THAT(error("alltoallv=bruck"), HasSubstr("'bruck' is not one of pairwise"));
  EXPECT_THAT(error("ring"), HasSubstr("write COLLECTIVE=ALGORITHM"));
  EXPECT_THAT(error("bcast:big=knomial"), HasSubstr("'big' is not a size"));
  EXPECT_THAT(error("bcast:4K-1K=knomial"), HasSubstr("the range 4K-1K is empty"));
}

// Stored tables must keep opening: this file is format 1, and never changes.
TEST(TuningTable, OfFormat1Opens) {
  const auto rules = core::parse_tuning_table(
      core::read_tuning_file(SIDELANE_SOURCE_DIR "/tests/data/tuning-format-1.txt"), "file");
  EXPECT_EQ(chosen(rules, Collective::allreduce, 100, 2, 2), "ring");
  EXPECT_EQ(chosen(rules, Collective::allreduce, 4096, 2, 2), "rabenseifner");
  EXPECT_EQ(chosen(rules, Collective::allreduce, 100, 2, 1), "host_aware");
  EXPECT_EQ(chosen(rules, Collective::bcast, 100, 9), "pipelined");
  const auto route = [&](core::CallForm form, std::uint64_t bytes, int ranks) {
    return core::RouteTable({rules, core::Client::mpi}, {ranks, 1, core::Sharing::all})
        .find(Collective::allreduce, form, bytes);
  };
  EXPECT_EQ(route(core::CallForm::nonblocking, 4095, 2).reason, core::Reason::tuned);
  EXPECT_EQ(route(core::CallForm::blocking, 4095, 2).runner, core::Runner::library);
  EXPECT_EQ(route(core::CallForm::nonblocking, 4096, 2).runner, core::Runner::executor);
  EXPECT_EQ(route(core::CallForm::blocking, 4096, 2).runner, core::Runner::shared_memory);
  EXPECT_EQ(route(core::CallForm::blocking, 4095, 3).runner, core::Runner::shared_memory);
  const std::string text = format_tuning_table(rules);
  EXPECT_EQ(format_tuning_table(core::parse_tuning_table(text, "file")), text);
}

TEST(TuningTable, HasFormat2OnlyIfARowNeedsIt) {
  const std::string text = core::read_tuning_file(SIDELANE_SOURCE_DIR "/tests/data/tuning-format-2.txt");
  auto rules = core::parse_tuning_table(text, "file");
  EXPECT_EQ(rules.back().offloaded, core::Offloaded::blocking);
  EXPECT_EQ(format_tuning_table(rules), text);
  rules.pop_back();
  EXPECT_THAT(format_tuning_table(rules), testing::StartsWith("sidelane-tuning 1\n"));
}

TEST(TuningTable, TakesAnyLineEndsAndAByteOrderMark) {
  const auto rules = core::parse_tuning_table(
      "\xef\xbb\xbf\r\n# mine\rSidelane-Tuning 1\r\n \r\nBCAST\t2 1  1K-2k Pipelined ALL # why", "file");
  ASSERT_EQ(rules.size(), 1);
  EXPECT_EQ(rules[0].bytes, (core::Bounds{1024, 2048}));
  EXPECT_EQ(rules[0].offloaded, core::Offloaded::all);
}

TEST(TuningTable, FaultsAreReportedWithTheirLine) {
  const auto error = [](std::string_view text) {
    return error_of([&] { core::parse_tuning_table(text, "t.txt"); });
  };
  EXPECT_THAT(error("sidelane-tuning 1\r\n\r\nbcast 2 1 0- knomal all"),
              HasSubstr("t.txt, line 3: 'knomal' is not one of"));
  EXPECT_THAT(error("sidelane-tuning 1\nbcast 2 1 0- knomial"), HasSubstr("line 2: a row has 6 fields"));
  EXPECT_THAT(error("sidelane-tuning 3"), HasSubstr("line 1: the table has format 3"));
  EXPECT_THAT(error("bcast 2 1 0- knomial all"), HasSubstr("line 1: a tuning table starts with"));
  EXPECT_THAT(error("\n"), HasSubstr("t.txt is empty"));
  EXPECT_THAT(error(std::string_view("s\0i\0", 4)), HasSubstr("UTF-16"));
  EXPECT_THAT(error_of([] { core::read_tuning_file("/nonexistent"); }),
              HasSubstr("/nonexistent: No such file"));
  EXPECT_THAT(error_of([] { core::read_tuning_file("/"); }), HasSubstr("Is a directory"));
}

TEST(HostAware, AlltoallSendsOneMessageBetweenEachTwoHosts) {
  const Sketch sketch{Collective::alltoall, {0, 1, 2, 0, 1, 2, 0, 1, 0, 3}};
  std::map<std::pair<int, int>, int> messages;
  for (const core::RankPlan& plan : plan_scenario(sketch, find_algorithm(sketch.collective, "host_aware"))) {
    for (const core::Step& step : plan.schedule.steps()) {
      const std::pair hosts(sketch.hosts[plan.team.rank], sketch.hosts[step.peer]);
      if (step.action == core::Action::send && hosts.first != hosts.second) ++messages[hosts];
    }
  }
  EXPECT_THAT(messages, testing::AllOf(testing::SizeIs(4 * 3), testing::Each(testing::Pair(testing::_, 1))));
}

TEST(HostAware, BcastAndAllreduceUseOneRankOfEachHost) {
  for (const Collective collective : {Collective::bcast, Collective::allreduce}) {
    const Sketch sketch{collective, {0, 1, 2, 0, 1, 2, 0, 1, 0, 3}, 7};
    std::map<int, int> talkers;
    for (const core::RankPlan& plan : plan_scenario(sketch, find_algorithm(collective, "host_aware"))) {
      const int host = sketch.hosts[plan.team.rank];
      const auto crosses = [&](const core::Step& step) {
        return step.has_peer() && sketch.hosts[step.peer] != host;
      };
      if (std::any_of(plan.schedule.steps().begin(), plan.schedule.steps().end(), crosses)) ++talkers[host];
    }
    EXPECT_THAT(talkers, testing::AllOf(testing::SizeIs(4), testing::Each(testing::Pair(testing::_, 1))));
  }
}

core::Prediction predict(Collective collective, std::string_view algorithm, std::uint64_t bytes, int ranks,
                         core::Link network) {
  const Sketch sketch{collective, in_hosts_of(1, ranks), 0, false, bytes};
  return simulate(plan_scenario(sketch, find_algorithm(collective, algorithm)), {network, {}, 0});
}

TEST(LogGP, ABarrierTakesALatencyAndTwoOverheadsARound) {
  const core::Prediction cost = predict(Collective::barrier, "dissemination", 0, 64, {5, 1, 0, 0, 1024});
  EXPECT_DOUBLE_EQ(cost.seconds, 6 * (5 + 2 * 1));
  EXPECT_EQ(cost.steps, 12);
  EXPECT_EQ(cost.connections, 11);  // 32 up is 32 down
}

TEST(LogGP, BandwidthAlgorithmsTakeTheTimeOfTheirBytes) {
  const core::Link only_bandwidth{0, 0, 0, 1, 0};
  for (const std::string_view algorithm : {"ring", "rabenseifner"}) {
    const core::Prediction cost = predict(Collective::allreduce, algorithm, 8 * MiB, 8, only_bandwidth);
    EXPECT_EQ(cost.bytes_sent, 14 * MiB);
    EXPECT_DOUBLE_EQ(cost.seconds, 14.0 * MiB);
  }
  EXPECT_DOUBLE_EQ(predict(Collective::gather, "linear", MiB, 8, only_bandwidth).seconds, 7.0 * MiB);
  EXPECT_DOUBLE_EQ(predict(Collective::bcast, "pipelined", 8 * MiB, 8, only_bandwidth).seconds,
                   8.0 * MiB + 6 * 256 * KiB);
}

// On the machine that `sidelane simulate` assumes, with sizes on both sides of the table's bounds.
TEST(LogGP, TheDefaultAllreduceIsNoSlowerThanRabenseifnerOn4096Ranks) {
  const core::Machine machine{{1.5e-6, 3e-7, 1e-7, 8e-11, 16 * KiB}, {1e-7, 1e-7, 0, 2e-10, 16 * KiB}, 1e-10};
  for (const int per_host : {1, 32}) {
    for (const std::uint64_t bytes : {8UL, 12 * KiB, 16 * KiB, 17 * KiB, 1 * MiB}) {
      const Sketch sketch{Collective::allreduce, in_hosts_of(per_host, 4096), 0, false, bytes / 8, 8};
      const core::Scenario peer = plan_scenario(sketch, find_algorithm(sketch.collective, "rabenseifner"));
      const core::Algorithm& choice = algorithm_of({}, peer[0]);
      if (choice.name == "rabenseifner") continue;
      EXPECT_LE(simulate(plan_scenario(sketch, choice), machine).seconds, simulate(peer, machine).seconds)
          << choice.name << " of " << bytes << " bytes, with " << per_host << " ranks a host";
    }
  }
}

}  // namespace
}  // namespace sidelane::test
