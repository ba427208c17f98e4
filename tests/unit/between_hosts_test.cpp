// What the default algorithms cost between hosts, by the simulator.
#include <gmock/gmock.h>

#include <numeric>
#include <set>

#include "checker/checker.hpp"
#include "routing/route_table.hpp"
#include "schedule/analysis/loggp.hpp"
#include "support/scenarios.hpp"

namespace sidelane::test {
namespace {

using core::Collective;
using core::KiB;
using core::MiB;

std::vector<int> on_hosts(const std::vector<int>& ranks_of_host) {
  std::vector<int> labels;
  for (int host = 0; host < std::ssize(ranks_of_host); ++host)
    labels.insert(labels.end(), ranks_of_host[host], host);
  return labels;
}

Sketch sketch_of(Collective collective, const std::vector<int>& ranks_of_host, std::uint64_t bytes,
                 const core::CostModel& costs) {
  return {.collective = collective,
          .hosts = on_hosts(ranks_of_host),
          .root = 1,
          .elements = bytes / 8,
          .element = 8,
          .costs = costs};
}

core::Scenario by_default(const Sketch& sketch) {
  const core::RouteTable table({}, {static_cast<int>(sketch.hosts.size()), sketch.hosts.back() + 1});
  return plan_scenario(
      sketch, *table.find(sketch.collective, core::CallForm::nonblocking, 8 * sketch.elements).algorithm);
}

double rounds_of(const Sketch& sketch) {
  return simulate(by_default(sketch), {{1, 0, 0, 0, 1024 * MiB}, {0, 0, 0, 0, 1024 * MiB}, 0}).seconds;
}

constexpr std::array small_calls{Collective::barrier, Collective::allreduce, Collective::bcast,
                                 Collective::reduce,  Collective::allgather, Collective::gather,
                                 Collective::scatter, Collective::alltoall};

TEST(BetweenHosts, SmallCallsTakeOneRoundOnFourHostsAndThreeOrFourOnAThousand) {
  for (const core::CostModel& costs : {core::tcp_costs, core::rdma_costs}) {
    for (const Collective collective : small_calls) {
      SCOPED_TRACE(traits(collective).name);
      for (const std::vector<int>& layout : {std::vector{1, 1, 1}, {1, 1, 1, 1}, {2, 2, 2, 2}, {9, 1, 4, 6}})
        EXPECT_EQ(rounds_of(sketch_of(collective, layout, 40, costs)), 1);
      if (collective == Collective::alltoall) continue;  // which then has 8 kB to send
      EXPECT_THAT(rounds_of(sketch_of(collective, std::vector(1000, 1), 8, costs)), testing::AnyOf(3, 4));
    }
  }
}

TEST(BetweenHosts, ContainersOnOneMachineSendFewerMessages) {
  for (const Collective collective : {Collective::barrier, Collective::allreduce, Collective::allgather})
    EXPECT_EQ(rounds_of(sketch_of(collective, std::vector(8, 1), 40, core::costs_of(true, true))), 3);
}

TEST(BetweenHosts, TheRadixChangesNoBracket) {
  for (const Collective collective : {Collective::allreduce, Collective::reduce}) {
    for (int hosts = 2; hosts <= 70; ++hosts) {
      std::set<std::uint32_t> orders;
      std::set<double> rounds;
      for (const double latency : {0.0, 3.0, 12.0, 1e6}) {
        const Sketch sketch =
            sketch_of(collective, std::vector(hosts, 1 + hosts % 3), 8, {latency, 1, 0, 1e-9, 64});
        orders.insert(core::order_of_result(by_default(sketch)));
        rounds.insert(rounds_of(sketch));
      }
      EXPECT_EQ(orders.size(), 1) << hosts;
      EXPECT_TRUE(rounds.size() > 1 || hosts < 4) << hosts;
    }
  }
}

// The most that enters or leaves one host.
std::uint64_t busiest_link(const Sketch& sketch) {
  std::vector<std::uint64_t> bytes(2 * sketch.hosts.size());
  for (const core::RankPlan& plan : by_default(sketch)) {
    const int host = sketch.hosts[plan.team.rank];
    for (const core::Step& step : plan.schedule.steps()) {
      if (step.has_peer() && sketch.hosts[step.peer] != host)
        bytes[2 * host + (step.receives() ? 1 : 0)] += step.bytes;
    }
  }
  return *std::max_element(bytes.begin(), bytes.end());
}

TEST(BetweenHosts, LargeCallsTakeEachByteOverALinkOnce) {
  constexpr std::uint64_t n = 15 * 64 * KiB;
  for (const std::vector<int>& layout :
       {std::vector{1, 1, 1}, {2, 2, 2, 2}, {3, 1, 4, 2, 2}, std::vector(30, 2)}) {
    const auto link = [&](Collective collective) {
      return busiest_link(sketch_of(collective, layout, n, core::tcp_costs));
    };
    const std::uint64_t hosts = layout.size();
    const std::uint64_t others =
        std::reduce(layout.begin(), layout.end()) - *std::min_element(layout.begin(), layout.end());
    EXPECT_EQ(link(Collective::bcast), n);
    EXPECT_EQ(link(Collective::reduce), n);
    EXPECT_NEAR(link(Collective::allreduce), 2.0 * n * (hosts - 1) / hosts, 0.001 * n);
    EXPECT_EQ(link(Collective::allgather), others * n);
    EXPECT_EQ(link(Collective::reduce_scatter_block), others * n);
  }
}

// Against every other algorithm whose schedules are short enough to simulate at this size.
TEST(AtFourThousandRanks, TheDefaultsHoldOnAFastNetwork) {
  const core::Machine machine{{2e-6, 1.5e-7, 1e-7, 8e-11, 16 * KiB}, {1e-7, 1e-7, 0, 2e-10, 16 * KiB}, 1e-10};
  const auto check = [&](Collective collective, std::uint64_t bytes,
                         std::initializer_list<const char*> others) {
    for (const int per_host : {1, 32}) {
      const Sketch sketch =
          sketch_of(collective, std::vector(4096 / per_host, per_host), bytes, core::rdma_costs);
      const double chosen = simulate(by_default(sketch), machine).seconds;
      for (const char* other : others) {
        EXPECT_LE(chosen,
                  1.05 * simulate(plan_scenario(sketch, find_algorithm(collective, other)), machine).seconds)
            << traits(collective).name << " of " << bytes << " bytes by " << other << ", " << per_host
            << " ranks a host";
      }
    }
  };
  check(Collective::barrier, 0, {"dissemination"});
  check(Collective::allgather, 8, {"bruck"});
  for (const Collective collective : {Collective::gather, Collective::scatter})
    check(collective, 40, {"binomial", "linear"});
  for (const std::uint64_t bytes : {40UL, 4 * KiB, 64 * KiB, 2 * MiB}) {
    check(Collective::bcast, bytes, {"knomial", "pipelined"});
    check(Collective::reduce, bytes, {"binomial", "pipelined"});
    check(Collective::allreduce, bytes, {"recursive_doubling", "rabenseifner"});
  }
}

}  // namespace
}  // namespace sidelane::test
