// Waiting, arrival by block, chains, teams and the engine's thread.
#include <filesystem>
#include <fstream>
#include <thread>

#include "api/handles.hpp"
#include "support/ranks.hpp"

namespace sidelane::test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;

Deadline soon() { return Deadline::clock::now() + 20ms; }

// The parameter is the number of hosts.
class Requests : public testing::TestWithParam<int> {};

TEST_P(Requests, CompleteWhileTheProgramMakesNoCall) {
  run_job({3, GetParam()}, [](Rank& rank, Context& context) {
    for (const std::size_t count : {3, 3 << 19}) {
      std::vector<int> values(count, rank.number + 1);
      Request request = context.world().post(allreduce(in_place, values, Op::sum));
      rank.meet();
      // Rank 0 waits only once the others have finished, which they cannot without its engine.
      if (rank.number != 0) request.wait();
      rank.meet();
      request.wait();
      EXPECT_EQ(std::count(values.begin(), values.end(), 6), count);
    }
  });
}

TEST_P(Requests, WaitGivesUpAtItsDeadlineAndCanBeRepeated) {
  run_job({2, GetParam()}, [](Rank& rank, Context& context) {
    std::array<Request, 3> requests;
    if (rank.number == 0) {
      requests[1] = context.world().post(barrier());
      EXPECT_FALSE(requests[1].test());
      EXPECT_FALSE(requests[1].wait(soon()));
      EXPECT_FALSE(requests[1].wait(Deadline::min()));
      EXPECT_EQ(wait_any(requests, soon()), std::nullopt);
    }
    rank.meet();
    if (rank.number == 1) requests[1] = context.world().post(barrier());
    EXPECT_EQ(wait_any(requests), 1);
    EXPECT_TRUE(requests[1].test());
  });
}

TEST_P(Requests, BlocksArriveWhileALatePeersIsMissing) {
  constexpr std::ptrdiff_t count = 100000;
  run_job({3, GetParam()}, [&](Rank& rank, Context& context) {
    const std::vector<int> send(3 * count, rank.number + 1);
    std::vector<int> receive(3 * count);
    const auto check_block = [&](Request& request, int from) {
      request.wait_block(from);
      EXPECT_EQ(std::count(&receive[from * count], &receive[from * count] + count, from + 1), count);
    };
    if (rank.number == 2) rank.meet();
    Request request = context.world().post(alltoall(send, receive));
    for (const int from : {0, 1}) check_block(request, from);
    if (rank.number != 2) {
      EXPECT_FALSE(request.wait_block(2, soon()));
      EXPECT_FALSE(request.test_block(2));
      rank.meet();
    }
    check_block(request, 2);
    request.wait();
  });
}

TEST_P(Requests, AnArrivedBlockIsTheProgramsToChange) {
  for (const char* algorithms : {"allgather=ring", "allgather=bruck"}) {
    run_job({7, GetParam(), {{"SIDELANE_ALGORITHMS", algorithms}}}, [](Rank& rank, Context& context) {
      constexpr std::ptrdiff_t count = 80000;
      const std::vector<int> mine(count, rank.number);
      std::vector<int> all(7 * count);
      Request request = context.world().prepare(allgather(mine, all));
      for (int start = 0; start < 3; ++start) {
        request.start();
        for (int i = 0; i < 7; ++i) {
          const int from = (rank.number + 7 - i) % 7;
          request.wait_block(from);
          EXPECT_EQ(std::count(&all[from * count], &all[from * count] + count, from), count);
          std::fill_n(&all[from * count], count, -1);
        }
        request.wait();
      }
    });
  }
}

TEST_P(Requests, AChainStartsAtItsEventAndRunsWithoutTheProgram) {
  run_job({3, GetParam()}, [](Rank& rank, Context& context) {
    std::vector<int> input(3, -100);
    std::vector<int> part(1);
    std::vector<int> all(3);
    Event filled = context.event();
    Request last;
    const Request first = context.world().post(reduce_scatter_block(input, part, Op::sum), filled);
    last = context.world().post(allgather(part, all), first);
    EXPECT_FALSE(last.wait(soon()));
    input = {1, 2, rank.number};
    filled.signal();
    if (rank.number != 0) last.wait();
    rank.meet();
    last.wait();
    EXPECT_THAT(all, ElementsAre(3, 6, 3));
  });
}

TEST_P(Requests, PersistentOnesStartInAnyOrderAndChain) {
  run_job({2, GetParam()}, [](Rank& rank, Context& context) {
    std::array<std::vector<int>, 2> values{{{1}, {100}}};
    std::array requests{context.world().prepare(allreduce(in_place, values[0], Op::sum)),
                        context.world().prepare(allreduce(in_place, values[1], Op::sum))};
    requests[rank.number].start();
    requests[1 - rank.number].start();
    for (Request& request : requests) request.wait();
    requests[0].start();
    requests[1].start(requests[0]);
    requests[1].wait();
    EXPECT_THAT(values, ElementsAre(ElementsAre(4), ElementsAre(400)));
  });
}

TEST_P(Requests, ThreadsRunTheirOwnTeams) {
  run_job({2, GetParam()}, [](Rank& /*rank*/, Context& context) {
    std::vector<std::jthread> threads;
    threads.reserve(4);
    for (int thread = 0; thread < 4; ++thread) {
      threads.emplace_back([thread, team = *context.world().split(0)]() mutable {
        for (int i = 0; i < 300; ++i) {  // enough for the sequence numbers in signals to wrap
          std::vector<int> values(i % 2 == 0 ? 1 : 40000, thread + i);
          team.post(allreduce(in_place, values, Op::sum)).wait();
          ASSERT_EQ(values.back(), 2 * (thread + i));
        }
      });
    }
  });
}

// In nanoseconds, of this process's engine threads.
std::int64_t engine_processor_time() {
  std::int64_t total = 0;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string name;
    std::int64_t time = 0;
    std::ifstream(task.path() / "comm") >> name;
    std::ifstream(task.path() / "schedstat") >> time;
    if (name == "sidelane") total += time;
  }
  return total;
}

TEST_P(Requests, AnEngineWithNothingToDoSleeps) {
  run_job({2, GetParam()}, [](Rank& rank, Context& context) {
    std::vector<int> values(1 << 18);
    context.world().run(alltoall(in_place, values));
    if (rank.number != 0) return;
    std::this_thread::sleep_for(200ms);
    const std::int64_t before = engine_processor_time();
    std::this_thread::sleep_for(2s);
    const double share = static_cast<double>(engine_processor_time() - before) / 2e9 / rank.size;
    EXPECT_GT(before, 0);
    EXPECT_LT(share, 0.005);
    RecordProperty("idle_share", std::to_string(share));
  });
}

INSTANTIATE_TEST_SUITE_P(Hosts, Requests, testing::Values(1, 3));

TEST(Teams, SplitByColorAndOrderByKey) {
  run_job({7, 2}, [](Rank& rank, Context& context) {
    std::optional<Team> part = context.world().split(rank.number == 6 ? -1 : rank.number % 2, -rank.number);
    ASSERT_EQ(part.has_value(), rank.number != 6);
    if (!part) return;
    const std::array mine{rank.number};
    std::vector<int> members(part->size());
    part->run(allgather(mine, members));
    EXPECT_EQ(members, (rank.number % 2 == 0 ? std::vector{4, 2, 0} : std::vector{5, 3, 1}));
  });
}

TEST(Teams, SequenceNumbersWrap) {
  run_threads({2}, [](Rank& rank) {
    const auto allgather = [](const void* mine, void* all, std::size_t bytes, void* user) {
      static_cast<Rank*>(user)->allgather({static_cast<const std::byte*>(mine), bytes},
                                          {static_cast<std::byte*>(all), 2 * bytes});
      return 0;
    };
    sidelane_context* context = nullptr;
    ASSERT_EQ(sidelane_context_create(rank.number, 2, allgather, &rank, &context), SIDELANE_OK);
    sidelane_team* world = sidelane_context_world(context);
    for (const std::uint64_t limit : {std::uint64_t{1} << 32, std::uint64_t{0}}) {
      world->team.sequence() = core::Sequence(0, limit - 3);
      std::array<sidelane_request*, 6> requests{};
      std::array values{0, 1, 2, 3, 4, 5};
      for (int i = 0; i < 6; ++i) {
        const Call call = allreduce(in_place, std::span(&values[i], 1), Op::sum);
        ASSERT_EQ(sidelane_post(world, &call, nullptr, &requests[i]), SIDELANE_OK);
      }
      for (sidelane_request* request : requests) {
        EXPECT_EQ(sidelane_wait(request, SIDELANE_FOREVER), SIDELANE_OK);
        sidelane_request_free(request);
      }
      EXPECT_THAT(values, ElementsAre(0, 2, 4, 6, 8, 10));
    }
    sidelane_context_free(context);
  });
}

}  // namespace
}  // namespace sidelane::test
