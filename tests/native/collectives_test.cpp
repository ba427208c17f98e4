// Every collective and algorithm on real transports, against computed answers.
#include <fmt/core.h>

#include <cmath>
#include <deque>
#include <random>
#include <thread>

#include "algorithms/catalogue.hpp"
#include "native/native_case.hpp"
#include "support/ranks.hpp"

namespace sidelane::test {
namespace {

using core::Collective;

struct Wiring {
  const char* name;
  int hosts;
  std::map<std::string, std::string> settings;
};

const Wiring shm{"shm", 1, {}};
const Wiring fabric{"fabric", 1, {{"SIDELANE_TRANSPORT", "fabric"}}};
const Wiring mixed{"mixed", 3, {}};

// Every collective's n-th algorithm.
std::string nth_algorithms(std::size_t n) {
  std::string setting;
  for (std::size_t i = 0; i < core::collective_count; ++i) {
    const auto algorithms = algorithms_for(static_cast<Collective>(i));
    setting +=
        fmt::format("{}={},", core::collective_traits[i].name, algorithms[n % algorithms.size()]->name);
  }
  return setting;
}

Team with_edges(Context& context, const core::Neighbors& edges) {
  return context.world().with_neighbors(edges.sources, edges.destinations);
}

// Blocking, nonblocking or persistent, as the seed has it.
void run_case(Team& team, const Case& model) {
  NativeCase buffers(model, team.rank());
  if (model.seed % 3 == 0) team.run(buffers.call());
  if (model.seed % 3 == 1) team.post(buffers.call()).wait();
  if (model.seed % 3 == 2) {
    Request request = team.prepare(buffers.call());
    for (int start = 0; start < 2; ++start) {
      buffers.reset();
      request.start();
      request.wait();
    }
  }
  EXPECT_TRUE(buffers.is_right()) << model.text() << ", on rank " << team.rank();
}

void run_all_collectives(const Job& job, const std::vector<std::int64_t>& counts) {
  const auto graph = random_graph(job.ranks, 5);
  run_job(job, [&](Rank& rank, Context& context) {
    Team team = with_edges(context, graph[rank.number]);
    std::uint64_t seed = 0;
    for (std::size_t i = 0; i < core::collective_count; ++i) {
      for (const std::int64_t count : counts) {
        for (const bool is_in_place : {false, true}) {
          ++seed;
          run_case(team, {static_cast<Collective>(i), job.ranks, static_cast<int>(seed % job.ranks),
                          is_in_place, count, 1, seed, graph});
        }
      }
    }
  });
}

class Collectives : public testing::TestWithParam<std::tuple<Wiring, int>> {
 protected:
  static Job job() {
    const auto& [wiring, ranks] = GetParam();
    return {ranks, wiring.hosts, wiring.settings};
  }
};

// The last count is more than a segment, and takes the rendezvous on each transport.
TEST_P(Collectives, AreRightWithEveryAlgorithm) {
  for (std::size_t n = 0; n < 4; ++n) {
    Job with_algorithms = job();
    with_algorithms.settings["SIDELANE_ALGORITHMS"] = nth_algorithms(n);
    run_all_collectives(with_algorithms, {0, 1, 301, 70001});
  }
}

// Thresholds are powers of two, or frames with a header less.
TEST_P(Collectives, AlltoallIsRightAroundEveryThreshold) {
  run_job(job(), [&](Rank& rank, Context& context) {
    std::uint64_t seed = 0;
    for (std::int64_t power = 16; power <= (rank.size <= 3 ? 1 << 19 : 1 << 17); power *= 2) {
      for (const std::int64_t count : {power - 16, power - 15, power, power + 1, power + 4, power + 5}) {
        ++seed;
        run_case(context.world(), {seed % 5 == 0 ? Collective::alltoallv : Collective::alltoall, rank.size, 0,
                                   seed % 7 == 0, count, 1, seed});
      }
    }
  });
}

TEST_P(Collectives, ManyAreInFlightOnManyTeamsInDifferentOrders) {
  constexpr int teams = 6;
  constexpr int calls = 22;
  const auto graph = random_graph(job().ranks, 9);
  run_job(job(), [&](Rank& rank, Context& context) {
    std::vector<Team> all;
    all.reserve(teams);
    for (int i = 0; i < teams; ++i) all.push_back(with_edges(context, graph[rank.number]));
    std::deque<NativeCase> cases;
    std::vector<Request> requests;
    for (int i = 0; i < teams * calls; ++i) {
      const int team = (i / calls + rank.number) % teams;
      const std::uint64_t seed = team * calls + i % calls;
      const Case model{static_cast<Collective>(i % calls),
                       rank.size,
                       team % rank.size,
                       seed % 2 == 0,
                       seed % 5 == 0 ? 20000 : 50,
                       1,
                       seed,
                       graph};
      requests.push_back(all[team].post(cases.emplace_back(model, rank.number).call()));
    }
    for (std::size_t left = requests.size(); left > 0; --left) {
      const std::size_t index = wait_any(requests).value();
      std::exchange(requests[index], {}).wait();
      EXPECT_TRUE(cases[index].is_right()) << index;
    }
  });
}

INSTANTIATE_TEST_SUITE_P(
    On, Collectives, testing::Combine(testing::Values(shm, fabric, mixed), testing::Values(1, 2, 3, 4, 7, 8)),
    [](const auto& p) { return fmt::format("{}_{}", std::get<0>(p.param).name, std::get<1>(p.param)); });

TEST(Protocols, AllRendezvousOrAllEager) {
  for (const char* limit : {"0", "1G"})
    run_all_collectives({4, 2, {{"SIDELANE_EAGER_LIMIT", limit}}}, {3, 150000});
}

TEST(Protocols, OtherProviders) {
  run_all_collectives({3, 3, {{"SIDELANE_PROVIDER", "tcp;ofi_rxm"}}}, {3, 5000, 150000});
}

// On a machine with an RDMA device, this runs on verbs.
TEST(Protocols, OnTheBestProvider) { run_all_collectives({2, 2}, {3, 3000, 80000}); }

TEST(Protocols, LargeMessagesOnOneHostTakeOneCopyUnlessTheKernelForbidsIt) {
  constexpr std::int64_t count = 1 << 20;
  const auto bytes_read = [&](int calls_allowed, const char* setting) {
    CrossMemory::allowed = calls_allowed;
    CrossMemory::bytes_read = 0;
    run_job({2, 1, {{"SIDELANE_SINGLE_COPY", setting}}}, [&](Rank& rank, Context& context) {
      NativeCase buffers({Collective::alltoall, 2, 0, false, count}, rank.number);
      Request request = context.world().post(buffers.call());
      EXPECT_TRUE(eventually([&] { return request.test(); }) && buffers.is_right());
    });
    CrossMemory::allowed = -1;
    return CrossMemory::bytes_read.load();
  };
  EXPECT_GE(bytes_read(-1, "1"), 2 * count * 4);
  EXPECT_EQ(bytes_read(-1, "0"), 0);
  EXPECT_EQ(bytes_read(0, "1"), 0);
  EXPECT_THAT(bytes_read(6, "1"), testing::AllOf(testing::Gt(count / 4), testing::Lt(count * 4)));
}

TEST(Protocols, OwnBuffersNeedNoSystemCall) {
  constexpr std::size_t count = 3 << 18;
  CrossMemory::bytes_read = 0;
  run_job({3, 2}, [&](Rank& rank, Context& context) {
    for (int round = 0; round < 3; ++round) {  // so that a stale view or registration would show
      const Buffer<int> send = context.allocate<int>(count);
      const Buffer<int> receive = context.allocate<int>(count);
      EXPECT_EQ(std::count(receive.begin(), receive.end(), 0), count);
      std::fill(send.begin(), send.end(), 10 * round + rank.number);
      context.world().run(alltoall(send, receive));
      for (int from = 0; from < 3; ++from)
        EXPECT_EQ(std::count(receive.begin() + from * count / 3, receive.begin() + (from + 1) * count / 3,
                             10 * round + from),
                  count / 3);
      context.world().run(allreduce(send, receive, Op::sum));
      EXPECT_EQ(std::count(receive.begin(), receive.end(), 30 * round + 3), count);
    }
  });
  EXPECT_EQ(CrossMemory::bytes_read, 0);
}

TEST(Reductions, FloatingPointSumsHaveTheSameBitsOnEveryRankAndInEveryRun) {
  for (std::size_t n = 0; n < 4; ++n) {
    std::vector<std::vector<float>> results(7 * 3);
    run_job({7, 3, {{"SIDELANE_ALGORITHMS", nth_algorithms(n)}}}, [&](Rank& rank, Context& context) {
      std::mt19937 random(rank.number);
      std::vector<float> terms(200000);
      for (float& term : terms)
        term = std::ldexp(static_cast<float>(random() % 20001) - 10000, static_cast<int>(random() % 30));
      for (int run = 0; run < 3; ++run) {
        std::this_thread::sleep_for(std::chrono::milliseconds(random() % 10));
        context.world().run(allreduce(in_place, results[run * 7 + rank.number] = terms, Op::sum));
      }
    });
    EXPECT_EQ(std::count(results.begin(), results.end(), results[0]), results.size());
  }
}

template <class Value, class Index = std::int32_t>
void check_locations(Team& team, std::size_t count) {
  using Pair = Located<Value, Index>;
  std::vector<Pair> mine(count);
  for (std::size_t i = 0; i < count; ++i)
    mine[i] = {static_cast<Value>((team.rank() + i) % 2), static_cast<Index>(9 - team.rank())};
  for (const Op op : {Op::minloc, Op::maxloc}) {
    std::vector<Pair> best(count);
    team.run(allreduce(mine, best, op));
    const int value = op == Op::minloc ? 0 : 1;
    for (std::size_t i = 0; i < count; ++i) {  // of ranks 0 and 2, which tie, the latter has the lower index
      ASSERT_TRUE(best[i].value == static_cast<Value>(value) &&
                  best[i].index == static_cast<Index>((i + value) % 2 == 0 ? 7 : 8))
          << i;
    }
  }
}

TEST(Reductions, MinlocAndMaxlocWorkOnPaddedPairs) {
  run_job({3, 2}, [](Rank& /*rank*/, Context& context) {
    for (const std::size_t count : {5, 150001}) {
      check_locations<std::int16_t>(context.world(), count);
      check_locations<std::int32_t>(context.world(), count);
      check_locations<std::int64_t>(context.world(), count);
      check_locations<float>(context.world(), count);
      check_locations<double>(context.world(), count);
      check_locations<long double>(context.world(), count);
      check_locations<float, float>(context.world(), count);
      check_locations<double, double>(context.world(), count);
    }
  });
}

TEST(Reductions, SixteenBitFloats) {
  run_job({3}, [](Rank& /*rank*/, Context& context) {
    for (const auto& [type, one, three] :
         {std::tuple(Type::float16, 0x3c00, 0x4200), std::tuple(Type::bfloat16, 0x3f80, 0x4040)}) {
      std::vector<std::uint16_t> values(1001, one);
      context.world().run(allreduce(in_place, {values.data(), 1001, type}, Op::sum));
      EXPECT_THAT(values, testing::Each(three));
    }
  });
}

}  // namespace
}  // namespace sidelane::test
