// Persistent operations of the native API on the sockets provider's imitation of a card.
#include <thread>

#include "api/handles.hpp"
#include "support/ranks.hpp"

namespace sidelane::test {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

Job on_cards(int ranks) {
  return {
      ranks, ranks, {{"SIDELANE_ENGINE", "nic"}, {"SIDELANE_PROVIDER", "sockets"}, {"SIDELANE_STRICT", "1"}}};
}

bool ran_on_card(Request& request) {
  request.start();
  request.wait();
  static_assert(sizeof request == sizeof(sidelane_request*));  // it does not show its handle
  return (*reinterpret_cast<sidelane_request**>(&request))->operation.is_triggered;
}

TEST(Triggered, OperationsChainAndCallBackWhileNobodyWaits) {
  run_job(on_cards(3), [](Rank& rank, Context& context) {
    int value = rank.number;
    std::array<int, 3> all{};
    Request sum = context.world().prepare(allreduce(in_place, std::span(&value, 1), Op::sum));
    Request share = context.world().prepare(allgather(std::span(&value, 1), all));
    for (const int expected : {3, 9, 27}) {
      std::atomic<bool> is_over = false;
      sum.start();
      share.start(sum);
      share.on_completion([&](auto&&...) { is_over = true; });
      ASSERT_TRUE(eventually([&] { return is_over.load(); }));
      EXPECT_THAT(all, testing::Each(expected));
    }
    EXPECT_TRUE(ran_on_card(sum) && ran_on_card(share));
  });
}

TEST(Triggered, FreeingOneInFlightFreesItsBufferAndLeavesTheOthers) {
  run_job(on_cards(2), [](Rank& rank, Context& context) {
    Request other = context.world().prepare(barrier());
    // More than the card could hold, if a freed request kept its counters.
    for (int round = 0; round < 45; ++round) {
      std::array values{rank.number, rank.number};
      Request request = context.world().prepare(bcast(values, 0));
      ASSERT_TRUE(ran_on_card(request));
      if (rank.number == 1) {
        request.start();
        request = {};
        values = {-1, -1};
      }
      ASSERT_TRUE(ran_on_card(other));
      for (int start = 0; rank.number == 0 && start < 2; ++start)
        EXPECT_THAT(error_of([&] { ran_on_card(request); }), HasSubstr("rank 1"));
      rank.meet();
      EXPECT_THAT(values, testing::Each(-rank.number));
    }
  });
}

TEST(Triggered, ARankMayLeaveOnceItHasDoneItsPart) {
  run_threads(on_cards(3), [](Rank& rank) {
    Context context = rank.connect();
    std::array<int, 3> all{};
    Request request = context.world().prepare(gather(std::span(&rank.number, 1), all, 0));
    EXPECT_TRUE(ran_on_card(request));
    all = {};
    if (rank.number == 2) std::this_thread::sleep_for(1500ms);  // the root then looks for lost peers
    EXPECT_TRUE(ran_on_card(request));
    EXPECT_TRUE(rank.number != 0 || all == (std::array{0, 1, 2}));
  });
}

TEST(Triggered, ARankThatLeavesWithoutStartingIsNamed) {
  run_threads(on_cards(2), [](Rank& rank) {
    Context context = rank.connect();
    Request request = context.world().prepare(barrier());
    EXPECT_TRUE(ran_on_card(request));
    rank.meet();
    if (rank.number == 1) return;
    EXPECT_THAT(error_of([&] { ran_on_card(request); }), HasSubstr("rank 1"));
  });
}

}  // namespace
}  // namespace sidelane::test
