// Blocking collectives in shared memory, alone and below the network, against computed answers.
#include <fmt/core.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cfenv>
#include <cmath>
#include <fstream>
#include <random>
#include <thread>

#include "api/context.hpp"
#include "api/native_call.hpp"
#include "native/native_case.hpp"
#include "support/ranks.hpp"

namespace {
thread_local int pretended_core = -1;
}

// It takes the C library's place in the test program.
extern "C" int sched_getaffinity(pid_t process, std::size_t bytes, cpu_set_t* cores) noexcept {
  std::memset(cores, 0, bytes);
  if (pretended_core < 0) return syscall(SYS_sched_getaffinity, process, bytes, cores) < 0 ? -1 : 0;
  CPU_SET_S(pretended_core, bytes, cores);
  return 0;
}

namespace sidelane::test {
namespace {

using namespace std::chrono_literals;
using core::Collective;
using core::KiB;
using core::Runner;
using testing::AllOf;
using testing::HasSubstr;

core::Configuration offloading_all(const core::Bootstrap& job) {
  core::Configuration settings = core::agree_on_settings(job);
  settings.offload = core::Offload::all;
  return settings;
}

// A rank as the MPI layer has it, but without a library.
struct BlockingRank {
  explicit BlockingRank(Rank& rank)
      : context(rank.bootstrap(), offloading_all(rank.bootstrap()), core::Client::mpi) {}

  core::Team duplicate() { return {context.world().sequence().branch(), context.world(), std::nullopt}; }
  // Returns who has run it.
  Runner run(const Call& call, core::Team& team) {
    core::Operation& operation = context.blocking_call(team);
    describe_native(call, team, operation);
    const core::Shape& shape = operation.shape;
    const Runner runner =
        team.routes().find(shape.collective, core::CallForm::blocking, shape.agreed_bytes()).runner;
    context.run(team, runner, policy);
    return runner;
  }
  Runner run(const Call& call) { return run(call, context.world()); }

  core::Context context;
  core::WaitPolicy policy;
};

void run_blocking(const Job& job, const std::function<void(Rank&, BlockingRank&)>& body) {
  run_threads(job, [&](Rank& rank) {
    BlockingRank blocking(rank);
    body(rank, blocking);
    rank.meet();
  });
}

// Every collective that shared memory has, in place and not, with changing roots.
void for_each_case(int ranks, std::span<const std::int64_t> counts,
                   const std::function<void(const Case&)>& body) {
  std::uint64_t seed = 0;
  for (const std::int64_t count : counts) {
    for (int i = 0; i <= static_cast<int>(Collective::reduce_scatter_block); ++i) {
      for (const bool in_place : {false, true}) {
        ++seed;
        body({static_cast<Collective>(i), ranks, static_cast<int>(seed * 7 / 2 % ranks), in_place, count, 1,
              seed});
      }
    }
  }
}

// The same call on copies of its buffers in shared memory, on the ranks where `is_shared`.
Runner run_on_shared_buffers(BlockingRank& rank, Call call) {
  const std::span<const std::byte> send(static_cast<const std::byte*>(call.send.data), 4 * call.send.count);
  const std::span receive(static_cast<std::byte*>(const_cast<void*>(call.receive.data)),
                          4 * call.receive.count);
  const core::Mapping shared = rank.context.engine().allocate(send.size() + receive.size() + 1);
  std::byte* memory = shared.data();
  call.send.data = memory;
  call.receive.data = std::copy(send.begin(), send.end(), memory);
  std::copy(receive.begin(), receive.end(), memory + send.size());
  const Runner runner = rank.run(call);
  std::copy_n(memory + send.size(), receive.size(), receive.begin());
  std::fill_n(memory, send.size() + receive.size(), std::byte{0xee});  // no peer may still be reading
  rank.context.engine().forget(shared);
  return runner;
}

class SharedMemory : public testing::TestWithParam<int> {};

TEST_P(SharedMemory, GivesTheRightResultsAtSizesAroundItsSteps) {
  run_blocking({GetParam()}, [](Rank& rank, BlockingRank& blocking) {
    for_each_case(
        rank.size, std::array<std::int64_t, 7>{0, 1, 25, 2049, 4097, 9000, 75001}, [&](const Case& model) {
          NativeCase buffers(model, rank.number);
          ASSERT_EQ(blocking.run(buffers.call()), Runner::shared_memory);
          ASSERT_TRUE(buffers.is_right()) << model.text() << ", on rank " << rank.number;
          if (model.count < 4000) return;
          buffers.reset();
          const bool is_shared = (rank.number + model.seed / 2) % 3 != 0;
          is_shared ? run_on_shared_buffers(blocking, buffers.call()) : blocking.run(buffers.call());
          ASSERT_TRUE(buffers.is_right()) << model.text() << ", with shared buffers, on rank " << rank.number;
        });
  });
}

INSTANTIATE_TEST_SUITE_P(Blocking, SharedMemory, testing::Values(1, 2, 3, 5));

// The parameter is the ranks and the hosts.
class AcrossHosts : public testing::TestWithParam<std::pair<int, int>> {};

TEST_P(AcrossHosts, SmallCallsAreCombinedWithinEachHost) {
  run_blocking({GetParam().first, GetParam().second}, [](Rank& rank, BlockingRank& blocking) {
    std::set<Collective> combined;
    for_each_case(rank.size, std::array<std::int64_t, 4>{0, 3, 500, 7000}, [&](const Case& model) {
      NativeCase buffers(model, rank.number);
      if (blocking.run(buffers.call()) == Runner::hierarchical) combined.insert(model.collective);
      ASSERT_TRUE(buffers.is_right()) << model.text() << ", on rank " << rank.number;
    });
    EXPECT_EQ(combined.size(), 8U) << "all but broadcasts, gathers, scatters and irregular all-to-alls";
  });
}

INSTANTIATE_TEST_SUITE_P(Blocking, AcrossHosts, testing::Values(std::pair(3, 2), std::pair(8, 3)));

// Two sockets, each with two NUMA nodes of four caches.
std::vector<core::Locality> locate_256_cores() {
  setenv("HWLOC_SYNTHETIC", "package:2 numa:2 l3:4 core:16 pu:1", 1);
  std::vector<cpu_set_t> cores(256);
  for (int core = 0; core < 256; ++core) CPU_SET(core, &cores[core]);
  std::vector<core::Locality> localities = core::locate(cores, core::HostTopology::read());
  unsetenv("HWLOC_SYNTHETIC");
  return localities;
}

// How many edges of the tree leave a cache, a NUMA node and a socket. Also checks that it is a tree.
std::array<int, 3> crossings(std::span<const core::Locality> ranks) {
  std::array<int, 3> count{};
  std::size_t edges = 0;
  for (int rank = 0; rank < std::ssize(ranks); ++rank) {
    const core::HostTree tree(ranks, rank, false);
    EXPECT_LE(tree.top.size(), core::most_in_a_group);
    EXPECT_EQ(std::count(tree.top.begin(), tree.top.end(), rank), tree.parent ? 0 : 1);
    edges += tree.children.size() + (tree.parent ? 0 : 1);
    for (const int child : tree.children) {
      EXPECT_EQ(core::HostTree(ranks, child, false).parent, rank);
      for (std::size_t level = 0; level < 3; ++level)
        count[level] += ranks[child][level] != ranks[rank][level] ? 1 : 0;
    }
  }
  EXPECT_EQ(edges, ranks.size());
  return count;
}

TEST(BlockingTrees, FollowCachesNumaNodesAndSockets) {
  std::vector<core::Locality> ranks = locate_256_cores();
  EXPECT_EQ(ranks[200], (core::Locality{12, 3, 1}));
  std::shuffle(ranks.begin(), ranks.end(), std::mt19937(1));
  EXPECT_THAT(crossings(ranks), testing::ElementsAre(0, 0, 0)) << "one rank of each of 16 caches is on top";
  for (int rank = 0; rank < 256; ++rank) ranks[rank] = {rank / 8, rank / 32, rank / 128};
  EXPECT_THAT(crossings(ranks), testing::ElementsAre(24, 0, 0));
  for (int rank = 0; rank < 256; ++rank) ranks[rank] = {rank, rank / 8, rank / 128};
  EXPECT_THAT(crossings(ranks), testing::ElementsAre(254, 30, 0));
  ranks.assign(300, {-1, -1, -1});
  crossings(ranks);
  EXPECT_EQ(core::HostTree(std::span(ranks).first(16), 3, false).top.size(), 16U);
}

TEST(BlockingTrees, GiveTheRightResultsOnThreeLevels) {
  run_threads({36, 1, {{"HWLOC_SYNTHETIC", "package:2 numa:3 l3:3 core:2 pu:1"}}}, [](Rank& rank) {
    pretended_core = rank.number * 5 % 36;
    BlockingRank blocking(rank);
    for_each_case(rank.size, std::array<std::int64_t, 1>{5}, [&](Case model) {
      for (const int scale :
           {1, model.kind().send < core::Parts::per_rank && !model.kind().arrives_by_block() ? 2500 : 30}) {
        model.count *= scale;
        NativeCase buffers(model, rank.number);
        ASSERT_EQ(blocking.run(buffers.call()), Runner::shared_memory);
        ASSERT_TRUE(buffers.is_right()) << model.text() << ", on rank " << rank.number;
      }
    });
    rank.meet();
  });
}

TEST(BlockingSums, HaveTheSameBitsOnEveryRankAndInEveryRun) {
  for (const Job& job : {Job{2}, Job{5}, Job{5, 2}}) {
    for (const std::size_t count : {100, 60000}) {
      std::vector<std::vector<float>> results(job.ranks * 3);
      run_blocking(job, [&](Rank& rank, BlockingRank& blocking) {
        std::mt19937 random(rank.number);
        std::vector<float> terms(count);
        for (float& term : terms)
          term = std::ldexp(static_cast<float>(random() % 20001) - 10000, random() % 30);
        for (int run = 0; run < 3; ++run) {
          if (run == rank.number) std::this_thread::sleep_for(5ms);
          std::vector<float>& sum = results[rank.number * 3 + run] = terms;
          blocking.run(allreduce(run == 1 ? Input(in_place) : terms, sum, Op::sum));
        }
      });
      EXPECT_THAT(results, testing::Each(results[0])) << job.ranks << " ranks, " << count;
    }
  }
}

long shared_kib() {
  std::ifstream status("/proc/self/status");
  long kibibytes = 0;
  for (std::string word; status >> word && word != "RssShmem:";) {
  }
  status >> kibibytes;
  return kibibytes;
}

// More than a slot holds, and then more than the backlog does, so that the root has to wait.
TEST(BlockingRoots, RunAheadOfALateRankInBoundedMemory) {
  run_blocking({3}, [](Rank& rank, BlockingRank& blocking) {
    const long before = shared_kib();
    if (rank.number != 0) rank.meet();
    for (int round = 0; round < 12000; ++round) {
      if (rank.number == 0 && round == 2000) rank.meet();
      if (rank.number == 2 && round == 2000) std::this_thread::sleep_for(1s);
      std::vector values(round < 2000 ? 1 + round % 500 : 2000, rank.number == 0 ? round : -1);
      blocking.run(bcast(values, 0));
      ASSERT_EQ(std::count(values.begin(), values.end(), round), std::ssize(values));
    }
    EXPECT_LT(shared_kib() - before, 17 * 1024);
  });
}

TEST(BlockingTeams, AllRunInSharedMemoryAndTakeLittleOfIt) {
  run_blocking({2}, [](Rank& rank, BlockingRank& blocking) {
    const auto sum_on = [&](core::Team& team, std::size_t count) {
      std::vector values(count, 1);
      ASSERT_EQ(blocking.run(allreduce(in_place, values, Op::sum), team), Runner::shared_memory);
      ASSERT_EQ(values.back(), 2);
    };
    const auto kib_taken_by = [&](const auto& calls) {
      rank.meet();
      const long before = shared_kib();
      rank.meet();
      calls();
      return shared_kib() - before;
    };
    const auto one_team_at_a_time = [&] {
      for (int i = 0; i < 5000; ++i) {
        core::Team team = blocking.duplicate();
        sum_on(team, 100);
      }
    };
    EXPECT_LT(kib_taken_by(one_team_at_a_time), 1024) << "a freed team's memory is used again";
    std::vector<core::Team> teams;
    const auto all_teams_at_once = [&] {
      while (teams.size() < 4200) sum_on(teams.emplace_back(blocking.duplicate()), 1000);
    };
    EXPECT_LT(kib_taken_by(all_teams_at_once), 2 * (4200 * 2 + 5 * 1024));
  });
}

class BlockingFaults : public testing::TestWithParam<int> {};  // the hosts

TEST_P(BlockingFaults, AMismatchNamesBothSidesAndTheNextCallWorks) {
  run_blocking({4, GetParam()}, [](Rank& rank, BlockingRank& blocking) {
    for (const std::size_t count : {2, 3000}) {
      std::vector values(rank.number == 3 ? 2 * count : count, 1);
      EXPECT_THAT(error_of([&] { blocking.run(allreduce(in_place, values, Op::sum)); }),
                  AllOf(HasSubstr(fmt::format("rank 3 calls allreduce of {} bytes", 8 * count)),
                        HasSubstr(fmt::format("calls allreduce of {} bytes", 4 * count))));
      values.assign(count, 1);
      blocking.run(allreduce(in_place, values, Op::sum));
      EXPECT_THAT(values, testing::Each(4));
    }
  });
}

TEST_P(BlockingFaults, AStallNamesTheMissingRankOnce) {
  testing::internal::CaptureStderr();
  run_blocking({4, GetParam(), {{"SIDELANE_TIMEOUT", "1"}}}, [](Rank& rank, BlockingRank& blocking) {
    blocking.run(barrier());
    if (rank.number == 2) return;
    EXPECT_THAT(error_of([&] { blocking.run(barrier()); }),
                HasSubstr("timed out: no progress for 1 s: never posted by rank 2;"));
  });
  const std::string said = testing::internal::GetCapturedStderr();
  EXPECT_THAT(said,
              testing::StartsWith("sidelane: barrier on the world team, sequence number 2: no progress"));
  EXPECT_EQ(std::count(said.begin(), said.end(), '\n'), 1) << said;
}

TEST_P(BlockingFaults, ARankThatHasGoneIsReported) {
  run_threads({4, GetParam()}, [](Rank& rank) {
    std::optional<BlockingRank> blocking(rank);
    blocking->run(barrier());
    rank.meet();
    if (rank.number == 3) blocking.reset();
    if (blocking) {
      EXPECT_THAT(error_of([&] { blocking->run(barrier()); }),
                  HasSubstr("peer failed: lost rank 3 of the job"));
    }
    rank.meet();
  });
}

TEST_P(BlockingFaults, AnInterruptedWaitFailsTheCallOnAllRanks) {
  run_blocking({4, GetParam()}, [](Rank& rank, BlockingRank& blocking) {
    blocking.run(barrier());
    const auto interrupt = [] { throw Error(SIDELANE_CANCELLED, "interrupted"); };
    if (rank.number == 0) blocking.policy.when_idle = interrupt;
    if (rank.number != 0) rank.meet();
    std::vector values(10000, 1);
    EXPECT_THAT(error_of([&] { blocking.run(allreduce(in_place, values, Op::sum)); }),
                testing::ContainsRegex("interrupted|cancelled"));
    if (rank.number == 0) rank.meet();
  });
}

INSTANTIATE_TEST_SUITE_P(Hosts, BlockingFaults, testing::Values(1, 2));

TEST(BlockingMismatches, InOneBlockOrBetweenTwoRootsAreFound) {
  testing::internal::CaptureStderr();
  run_blocking({2}, [](Rank& rank, BlockingRank& blocking) {
    std::array<int, 2> send{};
    std::array<int, 4> receive{};
    blocking.run(bcast(send, rank.number));
    blocking.run(barrier());
    const std::vector<Block> sent{{0, 1}, {1, 1}};
    const std::vector<Block> received{{0, rank.number == 1 ? 2 : 1}, {2, 1}};
    const std::string error = error_of([&] { blocking.run(alltoallv(send, sent, receive, received)); });
    if (rank.number == 0) return;
    EXPECT_EQ(error, "mismatch: in alltoallv, rank 0 sends 4 bytes where rank 1 receives 8");
  });
  EXPECT_THAT(
      testing::internal::GetCapturedStderr(),
      HasSubstr("a call that has returned here: rank 1 calls bcast of 8 bytes, root 1, but rank 0 calls "
                "bcast of 8 bytes, root 0"));
}

TEST(NativeSums, RoundToNearestInAnyMode) {
  run_job({2}, [](Rank& rank, Context& context) {
    std::fesetround(FE_UPWARD);
    for (const bool blocks : {true, false}) {
      std::vector values{rank.number == 0 ? 1 : 1e-30};
      const Call call = allreduce(in_place, values, Op::sum);
      blocks ? context.world().run(call) : void(context.world().post(call).wait());
      EXPECT_EQ(values[0], 1);
    }
  });
}

TEST(BlockingNativeCalls, MatchPostedOnes) {
  run_job({3}, [](Rank& rank, Context& context) {
    for (int round = 0; round < 32; ++round) {
      std::vector values(round < 16 ? 3 : 30000, round);
      const Call call = allreduce(in_place, values, Op::sum);
      (round >> rank.number & 1) != 0 ? void(context.world().post(call).wait()) : context.world().run(call);
      ASSERT_THAT(values, testing::Each(3 * round));
    }
  });
}

}  // namespace
}  // namespace sidelane::test
