// Send and receive.
#include <numeric>
#include <thread>

#include "support/ranks.hpp"

namespace sidelane::test {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

std::vector<int> counting_from(int first, std::size_t count) {
  std::vector<int> values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

// The parameter is the number of hosts.
class SendAndReceive : public testing::TestWithParam<int> {};

TEST_P(SendAndReceive, OfAnySizeReachEveryRankAndTheSenderItself) {
  run_job({3, GetParam()}, [](Rank& rank, Context& context) {
    for (const std::size_t count : {0, 1, 3000, 400001}) {
      const std::vector<int> mine = counting_from(1000 * rank.number, count);
      std::vector received(3, std::vector<int>(count));
      std::vector<Request> requests;
      for (int peer = 0; peer < 3; ++peer) {
        requests.push_back(context.world().post(send_to(mine, peer)));
        requests.push_back(context.world().post(receive_from(received[peer], peer)));
      }
      for (Request& request : requests) request.wait();
      for (int peer = 0; peer < 3; ++peer) EXPECT_TRUE(received[peer] == counting_from(1000 * peer, count));
    }
  });
}

TEST_P(SendAndReceive, MatchByTeamAndTagAndThenInOrder) {
  run_job({2, GetParam()}, [](Rank& rank, Context& context) {
    Team& world = context.world();
    Team other = world.subteam(std::array{0, 1});
    std::array values{std::vector(100000, 1), std::vector(1, 2), std::vector(1, 3), std::vector(1, 4)};
    std::vector<Request> requests;
    if (rank.number == 0) {
      requests.push_back(world.post(send_to(values[0], 1, 7)));
      requests.push_back(world.post(send_to(values[1], 1, 7)));
      requests.push_back(world.post(send_to(values[2], 1, -(std::int64_t{1} << 40))));
      requests.push_back(other.post(send_to(values[3], 1, 7)));
    }
    world.run(barrier());
    if (rank.number == 1) {
      for (std::vector<int>& value : values) std::fill(value.begin(), value.end(), 0);
      other.post(receive_from(values[3], 0, 7)).wait();
      world.post(receive_from(values[2], 0, -(std::int64_t{1} << 40))).wait();
      requests.push_back(world.post(receive_from(values[0], 0, 7)));
      requests.push_back(world.post(receive_from(values[1], 0, 7)));
    }
    for (Request& request : requests) request.wait();
    for (int i = 0; i < 4; ++i)
      EXPECT_EQ(std::count(values[i].begin(), values[i].end(), i + 1), values[i].size());
  });
}

TEST_P(SendAndReceive, PersistentOnesExchangeColumnsAndMeetPostedOnes) {
  run_job({2, GetParam()}, [](Rank& rank, Context& context) {
    std::array<int, 6> grid{};  // three rows of an own cell and a halo cell
    const std::vector<Block> own{{0, 1}, {2, 1}, {4, 1}};
    const std::vector<Block> halo{{1, 1}, {3, 1}, {5, 1}};
    const int peer = 1 - rank.number;
    Request sending = context.world().prepare(send_to(grid, peer, 0, own));
    Request receiving = context.world().prepare(receive_from(grid, peer, 0, halo));
    for (int step = 0; step < 4; ++step) {
      const int mine = 100 * rank.number + 10 * step;
      const int theirs = 100 * peer + 10 * step;
      grid = {mine, -1, mine + 1, -1, mine + 2, -1};
      sending.start();
      if (step == rank.number) {
        context.world().post(receive_from(grid, peer, 0, halo)).wait();
      } else {
        receiving.start();
        receiving.wait();
      }
      sending.wait();
      EXPECT_THAT(grid, ElementsAre(mine, theirs, mine + 1, theirs + 1, mine + 2, theirs + 2));
    }
  });
}

TEST_P(SendAndReceive, AChainPassesDataOnWhileItsRankMakesNoCall) {
  run_job({3, GetParam()}, [](Rank& rank, Context& context) {
    Team& world = context.world();
    std::vector<int> values(300000, rank.number == 0 ? 5 : 0);
    Request in = rank.number > 0 ? world.post(receive_from(values, rank.number - 1)) : Request();
    Request out = rank.number < 2 ? world.post(send_to(values, rank.number + 1), in) : Request();
    if (rank.number == 2) in.wait();
    rank.meet();
    if (out) out.wait();
    EXPECT_EQ(std::count(values.begin(), values.end(), 5), values.size());
  });
}

TEST_P(SendAndReceive, UnlikeSizesNameBothEndsAndLeaveTheNextMessageAlone) {
  run_job({2, GetParam()}, [](Rank& rank, Context& context) {
    Team& world = context.world();
    for (const int sender : {0, 1}) {
      std::vector<int> sent(300000, 3);
      std::vector<int> received(2);
      Request out = rank.number == sender ? world.post(send_to(sent, 1)) : Request();
      Request in = rank.number == 1 ? world.post(receive_from(received, sender)) : Request();
      for (Request* request : {&out, &in}) {
        if (!*request) continue;
        EXPECT_EQ(error_of([&] { request->wait(); }), "mismatch: in a message, rank " +
                                                          std::to_string(sender) +
                                                          " sends 1200000 bytes where rank 1 receives 8");
      }
      EXPECT_THAT(received, Each(0));
      if (out) out = world.post(send_to(std::span(sent).first(2), 1));
      if (in) world.post(receive_from(received, sender)).wait();
      if (out) out.wait();
      EXPECT_THAT(received, Each(in ? 3 : 0));
    }
  });
}

TEST_P(SendAndReceive, CancellingOneEndFailsTheOther) {
  run_job({2, GetParam()}, [](Rank& rank, Context& context) {
    Team& world = context.world();
    std::vector<int> values(300000);
    if (rank.number == 0) {
      for (const int peer : {0, 1}) const Request dropped = world.post(receive_from(values, peer));
    }
    EXPECT_THAT(error_of([&] { world.post(send_to(values, 0)).wait(); }), HasSubstr("was cancelled"));
    world.run(barrier());
  });
}

INSTANTIATE_TEST_SUITE_P(Hosts, SendAndReceive, testing::Values(1, 2));

TEST(MessagesToSelf, MayBeEmptyFromTheStart) {
  run_job({1}, [](Rank& /*rank*/, Context& context) {
    Request sending = context.world().post(send_to({}, 0));
    EXPECT_FALSE(sending.test());
    context.world().post(receive_from({}, 0)).wait();
    EXPECT_TRUE(sending.wait());
  });
}

TEST(MessageStalls, NameThePeerAndNobodyElse) {
  testing::internal::CaptureStderr();
  run_job({4}, [](Rank& rank, Context& context) {
    if (rank.number % 2 == 0) return;
    std::array<int, 1> value{};
    context.world().set_timeout(300ms);
    EXPECT_THAT(
        error_of([&] { context.world().post(receive_from(value, rank.number == 1 ? 2 : 3, 9)).wait(); }),
        AllOf(StartsWith("timed out"),
              HasSubstr(rank.number == 1 ? "never posted by rank 2; only waiting: rank 1"
                                         : "rank 3 never posted the other end")));
  });
  EXPECT_THAT(testing::internal::GetCapturedStderr(),
              HasSubstr("receive from rank 2 with tag 9 on the world team, message number 1: no progress"));
}

TEST(BadArguments, OfMessagesAreNamed) {
  run_job({1}, [](Rank& /*rank*/, Context& context) {
    std::array<int, 2> values{};
    const auto refusal = [&](const Message& message) {
      return error_of([&] { const Request request = context.world().post(message); });
    };
    EXPECT_EQ(refusal(send_to(values, 1)), "invalid: send: peer is 1, but the team's ranks are 0 to 0");
    EXPECT_EQ(refusal(receive_from({nullptr, 2, Type::int32}, 0)),
              "invalid: receive: buffer.data is null, but buffer.count is 2");
    EXPECT_THAT(refusal(send_to(values, 0, 0, std::vector<Block>{{1, 2}})), HasSubstr("does not fit"));
    EXPECT_THAT(refusal({static_cast<sidelane_direction>(2)}), HasSubstr("direction is 2"));
  });
}

}  // namespace
}  // namespace sidelane::test
