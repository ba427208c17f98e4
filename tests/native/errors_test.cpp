// Bad arguments, ranks that disagree, cancellation and closing.
#include <cstring>
#include <thread>

#include "support/ranks.hpp"

namespace sidelane::test {
namespace {

using testing::AllOf;
using testing::Each;
using testing::HasSubstr;
using testing::StartsWith;

void expect_usable(Context& context) {
  std::array one{1};
  context.world().run(allreduce(in_place, one, Op::sum));
  EXPECT_EQ(one[0], context.world().size());
}

// Only rank 1 makes these calls, so if any had sent a byte or used up a sequence number, the last would fail.
TEST(BadArguments, AreNamedBeforeAnyByteMoves) {
  run_job({2}, [](Rank& rank, Context& context) {
    std::vector<double> in(4);
    std::vector<double> out(4, 7);
    std::vector<float> floats(8);
    const std::vector<Block> good{{0, 2}, {2, 2}};
    const std::vector<Block> negative{{0, 2}, {2, -1}};
    const std::vector<Block> beyond{{0, 2}, {3, 2}};
    Call unknown = barrier();
    const int nonsense = 99;
    std::memcpy(&unknown.collective, &nonsense, sizeof nonsense);
    const std::vector<std::pair<Call, std::string>> calls{
        {bcast(out, 2), "bcast: root is 2, but the team's ranks are 0 to 1"},
        {reduce(in, out, Op::sum, -1), "root is -1"},
        {alltoall({in.data(), -4, Type::float64}, out), "send.count is -4"},
        {alltoall(in, {nullptr, 4, Type::float64}), "receive.data is null"},
        {alltoall(in, {out.data(), 4, Type{77}}), "receive.type is 77"},
        {alltoall(std::span(in).first(3), out), "send.count is 3, which does not divide into 2 blocks"},
        {alltoall(in, std::span(out).first(2)),
         "send gives this rank's own block 16 bytes, but receive gives it 8"},
        {alltoall(out, out), "send and receive overlap"},
        {alltoallv(in, negative, out, good), "send.blocks[1].count is -1"},
        {alltoallv(in, good, out, beyond), "receive.blocks[1], with offset 3 and count 2, does not fit"},
        {alltoallv(in, std::span(good).first(1), out, good), "send.blocks has 1 entries, but needs 2"},
        {allreduce(in, out, Op::band), "op is band, which is not defined on type float64"},
        {allreduce(in, out, Op{13}), "op is 13"},
        {allreduce(in, floats, Op::sum), "send.type is float64, but receive.type is float32"},
        {gather(in_place, out, 0), "only the root of gather may set it"},
        {neighbor_alltoall(in, out), "the team has no neighbours"},
        {unknown, "collective is 99"}};
    for (std::size_t i = 0; rank.number == 1 && i < calls.size(); ++i) {
      EXPECT_THAT(error_of([&] { context.world().run(calls[i].first); }),
                  AllOf(StartsWith("invalid"), HasSubstr(calls[i].second)));
    }
    EXPECT_THAT(out, Each(7));
    expect_usable(context);
  });
}

TEST(BadArguments, ToRequestsAndContexts) {
  run_job({1}, [](Rank& /*rank*/, Context& context) {
    std::array value{1};
    Event event = context.event();
    Request once = context.world().post(barrier());
    Request repeated = context.world().prepare(alltoall(in_place, value));
    repeated.start(event);
    EXPECT_EQ(error_of([&] { once.start(); }), "invalid: request was not made by prepare");
    EXPECT_EQ(error_of([&] { repeated.start(); }), "invalid: request is still in flight");
    EXPECT_EQ(error_of([&] { repeated.test_block(1); }), "invalid: block is 1, but the blocks are 0 to 0");
    EXPECT_THAT(error_of([&] { once.test_block(0); }), HasSubstr("not an all-to-all or allgather"));
    EXPECT_EQ(error_of([] { Request().wait(); }), "invalid: request is null");
    EXPECT_EQ(error_of([] { wait_any({}); }), "invalid: requests holds no request");
    EXPECT_THAT(error_of([&] { context.world().with_neighbors(value, {}); }), HasSubstr("sources[0] is 1"));
    EXPECT_THAT(error_of([&] { context.allocate<double>(~std::size_t{0}); }), StartsWith("no memory"));
    event.signal();
    EXPECT_THAT(error_of([&] { event.signal(); }), HasSubstr("signalled already"));
    repeated.wait();
  });
  EXPECT_EQ(error_of([] { Context(3, 2, {}); }), "invalid: rank is 3, but size is 2");
}

TEST(StartUp, FailsOnAllRanksAndSaysWhatThereIs) {
  run_threads({3, 3, {{"SIDELANE_INTERFACE", "nosuch0"}}}, [](Rank& rank) {
    EXPECT_THAT(
        error_of([&] { rank.connect(); }),
        AllOf(StartsWith("unavailable"), HasSubstr("SIDELANE_INTERFACE=nosuch0"), HasSubstr(" on lo")));
  });
}

// The parameters are the number of hosts, and a count below or above the eager limit.
class Failures : public testing::TestWithParam<std::tuple<int, int>> {
 protected:
  static Job job(int ranks = 2) { return {ranks, std::get<0>(GetParam())}; }
  static int count() { return std::get<1>(GetParam()); }
};

TEST_P(Failures, UnlikeSizesAreAnErrorThatShowsBoth) {
  run_job(job(), [](Rank& rank, Context& context) {
    const int mine = rank.number == 0 ? count() : 1;
    const std::vector<int> send(2UL * mine, 1);
    std::vector<int> receive(2UL * count());
    EXPECT_THAT(error_of([&] { context.world().run(alltoall(send, std::span(receive).first(send.size()))); }),
                AllOf(StartsWith("mismatch"), HasSubstr("rank 1 calls alltoall of 4 bytes"),
                      HasSubstr("rank 0 calls alltoall of " + std::to_string(4 * count()) + " bytes")));
    EXPECT_THAT(std::span(receive).subspan(send.size()), Each(0));
    expect_usable(context);
  });
}

TEST_P(Failures, UnlikeOperationsAreAnErrorOnEveryRank) {
  run_job(job(4), [](Rank& rank, Context& context) {
    std::vector<int> values(count());
    EXPECT_THAT(error_of([&] {
                  context.world().run(allreduce(in_place, values, rank.number == 3 ? Op::max : Op::sum));
                }),
                AllOf(StartsWith("mismatch"), HasSubstr("max on int32"), HasSubstr("sum on int32")));
    expect_usable(context);
  });
}

TEST_P(Failures, ACancelledOperationFailsOnItsPeersAndLeavesItsBuffersAlone) {
  run_job(job(3), [](Rank& rank, Context& context) {
    std::vector<int> values(count(), 1);
    if (rank.number == 0) {
      { const Request dropped = context.world().post(allreduce(in_place, values, Op::sum)); }
      std::fill(values.begin(), values.end(), -5);
    }
    rank.meet();
    if (rank.number != 0) {
      EXPECT_EQ(error_of([&] { context.world().run(allreduce(in_place, values, Op::sum)); }),
                "peer failed: on rank 0: the operation was cancelled");
    }
    expect_usable(context);
    EXPECT_EQ(std::count(values.begin(), values.end(), -5), rank.number == 0 ? count() : 0);
  });
}

// Whenever it strikes, a peer gets the right answer or an error.
TEST_P(Failures, CancellingInMidFlightNeverGivesAWrongAnswer) {
  run_job(job(3), [](Rank& rank, Context& context) {
    for (int i = 0; i < 100; ++i) {
      std::vector<int> send(3UL * count(), 1);
      std::vector<int> receive(send.size());
      rank.meet();
      Request request =
          context.world().post(i % 2 == 0 ? alltoall(send, receive) : allreduce(send, receive, Op::max));
      if (rank.number == i % 3) {
        request.wait(Deadline::clock::now() + std::chrono::microseconds(i * i / 4));
        request = {};
        std::fill(send.begin(), send.end(), 2);
      } else if (error_of([&] { request.wait(); }) == "no error") {
        EXPECT_EQ(std::count(receive.begin(), receive.end(), 1), receive.size());
      }
      rank.meet();
    }
    expect_usable(context);
  });
}

TEST_P(Failures, AnEventThatIsDroppedFailsItsChain) {
  run_job(job(), [](Rank& rank, Context& context) {
    std::vector<int> values(count());
    auto event = std::make_unique<Event>(context.event());
    if (rank.number == 1) event->signal();
    const Request first = context.world().post(alltoall(in_place, values), *event);
    Request second = context.world().post(barrier(), first);
    if (rank.number == 0) event.reset();
    EXPECT_THAT(error_of([&] { second.wait(); }), StartsWith(rank.number == 0 ? "cancelled" : "peer failed"));
    expect_usable(context);
  });
}

TEST_P(Failures, ClosingCancelsWhatIsInFlight) {
  run_threads(job(), [](Rank& rank) {
    std::vector<int> values(count());
    std::optional<Context> context = rank.connect();
    Team team = *context->world().split(0);
    const Buffer<int> outlives = context->allocate<int>(1);
    if (rank.number == 0) {
      Request request = team.post(alltoall(in_place, values));
      context.reset();
      EXPECT_THAT(error_of([&] { request.wait(); }), StartsWith("cancelled"));
    }
    rank.meet();
    const auto fails = StartsWith(rank.number == 0 ? "cancelled" : "peer failed");
    // Rank 0 may have sent all of a small block before it closed.
    const std::string first = error_of([&] { team.run(alltoall(in_place, values)); });
    EXPECT_TRUE(testing::Matches(fails)(first) || (rank.number == 1 && count() == 10 && first == "no error"))
        << first;
    EXPECT_THAT(error_of([&] { team.run(alltoall(in_place, values)); }), fails);
    outlives[0] = 1;
  });
}

TEST_P(Failures, ARankMayCloseAsSoonAsItsOwnPartIsDone) {
  for (int run = 0; run < 5; ++run) {
    run_threads(job(4), [](Rank& rank) {
      std::vector<int> values(count(), rank.number + 1);
      Context context = rank.connect();
      std::this_thread::sleep_for(std::chrono::milliseconds(5 * rank.number));
      context.world().run(bcast(values, 0));
      EXPECT_EQ(std::count(values.begin(), values.end(), 1), count());
    });
  }
}

INSTANTIATE_TEST_SUITE_P(On, Failures, testing::Combine(testing::Values(1, 4), testing::Values(10, 300000)));

}  // namespace
}  // namespace sidelane::test
