// What a framework needs of the API: callbacks, teams by list, timeouts, interrupts and settings.
#include <thread>

#include "support/ranks.hpp"

namespace sidelane::test {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;

// Rank 0 has its callback in place before rank 1 posts.
Request post_in_turn(Rank& rank, Team& team, const Call& call, std::function<void(const Error*)> callback) {
  if (rank.number == 1) rank.meet();
  Request request = team.post(call);
  request.on_completion(std::move(callback));
  if (rank.number == 0) rank.meet();
  return request;
}

TEST(Callbacks, RunWithoutAWaitAndMayMakeCallsThatBlock) {
  run_job({2}, [](Rank& rank, Context& context) {
    std::vector<int> values(100000, 1);
    std::atomic<std::thread::id> where;
    const Request request =
        post_in_turn(rank, context.world(), allreduce(in_place, values, Op::sum), [&](const Error* error) {
          EXPECT_EQ(error, nullptr);
          context.world().post(allreduce(in_place, values, Op::sum)).wait();
          where = std::this_thread::get_id();
        });
    ASSERT_TRUE(eventually([&] { return where.load() != std::thread::id(); }));
    EXPECT_TRUE(rank.number == 1 || where.load() != std::this_thread::get_id());
    EXPECT_EQ(std::count(values.begin(), values.end(), 4), values.size());
  });
}

TEST(Callbacks, AreToldOfAnError) {
  run_job({2}, [](Rank& rank, Context& context) {
    std::vector<int> values(1 + rank.number);
    std::string told;
    std::atomic<bool> has_run = false;
    const Request request =
        post_in_turn(rank, context.world(), allreduce(in_place, values, Op::sum), [&](const Error* error) {
          if (error != nullptr && error->status() == SIDELANE_MISMATCH) told = error->what();
          has_run = true;
        });
    ASSERT_TRUE(eventually([&] { return has_run.load(); }));
    EXPECT_THAT(told, HasSubstr("rank 1 calls allreduce of 8 bytes"));
  });
}

TEST(Callbacks, RunOnceForEachStartAndForWhatIsCancelled) {
  std::atomic<int> completed = 0;
  std::atomic<int> cancelled = 0;
  const auto count = [&](const Error* error) { ++(error == nullptr ? completed : cancelled); };
  run_job({2}, [&](Rank& /*rank*/, Context& context) {
    Request persistent = context.world().prepare(barrier());
    for (int start = 0; start < 200; ++start) {
      persistent.start();
      persistent.on_completion(count);
      persistent.wait();
    }
    std::array<int, 1> value{};
    context.world().post(receive_from(value, context.world().rank())).on_completion(count);
  });
  EXPECT_EQ(completed, 400);
  EXPECT_EQ(cancelled, 2);
}

TEST(Callbacks, MayFreeTheirRequestAndEvenTheContext) {
  run_threads({1}, [](Rank& rank) {
    std::optional<Context> context = rank.connect();
    Event event = context->event();
    Request request = context->world().post(barrier(), event);
    std::atomic<bool> is_freed = false;
    request.on_completion([&](const Error* /*error*/) {
      request = {};
      context.reset();
      is_freed = true;
    });
    event.signal();
    ASSERT_TRUE(eventually([&] { return is_freed.load(); }));
    EXPECT_FALSE(request);
  });
}

TEST(Callbacks, HaveRunWhenTheContextIsGone) {
  run_threads({1}, [](Rank& rank) {
    std::array<int, 1> value{};
    Request request;
    sidelane_status status = SIDELANE_PENDING;
    {
      Context context = rank.connect();
      request = context.world().post(receive_from(value, 0));
      request.on_completion(
          [&](const Error* error) { status = error == nullptr ? SIDELANE_OK : error->status(); });
    }
    EXPECT_EQ(status, SIDELANE_CANCELLED);
  });
}

TEST(Teams, FromAListAreMadeByTheirMembersAloneInAnyOrder) {
  run_job({4}, [](Rank& rank, Context& context) {
    if (rank.number == 1) return;
    const std::array members{3, 0, 2};
    std::map<std::string, Team> teams;
    const std::vector<std::string> names =
        rank.number == 0 ? std::vector<std::string>{"a", "b"} : std::vector<std::string>{"b", "a"};
    for (const std::string& name : names) teams.emplace(name, context.world().subteam(members, name));
    Team again = context.world().subteam(members, "a");
    EXPECT_EQ(members[again.rank()], rank.number);

    const std::array mine{rank.number};
    std::array<int, 3> all{};
    std::array sum{rank.number};
    std::array most{rank.number};
    std::array requests{teams.at("a").post(allgather(mine, all)),
                        teams.at("b").post(allreduce(in_place, sum, Op::sum)),
                        again.post(allreduce(in_place, most, Op::max))};
    for (Request& request : requests) request.wait();
    EXPECT_EQ(all, members);
    EXPECT_EQ(sum[0], 5);
    EXPECT_EQ(most[0], 3);
  });
}

TEST(Teams, RefuseABadList) {
  run_job({2}, [](Rank& rank, Context& context) {
    const auto refusal = [&](const std::vector<int>& ranks) {
      return error_of([&] { context.world().subteam(ranks); });
    };
    EXPECT_THAT(refusal({1 - rank.number}), HasSubstr("does not list this rank"));
    EXPECT_THAT(refusal({0, 1, 0}), HasSubstr("lists rank 0 twice"));
    EXPECT_THAT(refusal({0, 1, 2}), HasSubstr("ranks[2] is 2"));
  });
}

TEST(Teams, HaveTimeoutsOfTheirOwn) {
  testing::internal::CaptureStderr();
  run_job({3, 1, {{"SIDELANE_TIMEOUT", "200ms"}}}, [](Rank& rank, Context& context) {
    const std::array all{0, 1, 2};
    Team hasty = context.world().subteam(all, "the hasty team");
    Team patient = context.world().subteam(all, "the patient team");
    hasty.set_timeout(1200ms);
    patient.set_timeout(std::chrono::nanoseconds::max());
    Request waiting = rank.number == 1 ? Request() : patient.post(barrier());
    if (waiting) {
      const auto began = Deadline::clock::now();
      EXPECT_THAT(error_of([&] { hasty.run(barrier()); }),
                  AllOf(StartsWith("timed out"), HasSubstr("never posted by rank 1")));
      EXPECT_GT(Deadline::clock::now() - began, 1s);
    }
    rank.meet();
    if (!waiting) waiting = patient.post(barrier());
    waiting.wait();
  });
  EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr("barrier on the hasty team"));
}

TEST(Interrupts, EndAWaitAndCancelABlockingCall) {
  run_job({2}, [](Rank& rank, Context& context) {
    std::array value{1};
    std::array other{1};
    if (rank.number == 1) {
      rank.meet();
      context.world().post(allreduce(in_place, value, Op::sum)).wait();
      EXPECT_THAT(error_of([&] { context.world().run(allreduce(in_place, other, Op::sum)); }),
                  StartsWith("peer failed"));
      return;
    }
    int asked = 0;
    context.set_interrupt([](void* user) { return ++*static_cast<int*>(user) % 2 == 0 ? 1 : 0; }, &asked);
    Request request = context.world().post(allreduce(in_place, value, Op::sum));
    EXPECT_FALSE(request.wait());
    EXPECT_EQ(asked, 2);
    EXPECT_EQ(error_of([&] { context.world().run(allreduce(in_place, other, Op::sum)); }),
              "cancelled: the call was interrupted");
    context.set_interrupt(nullptr);
    rank.meet();
    request.wait();
    EXPECT_EQ(value[0], 2);
  });
}

TEST(GivenSettings, OverrideTheEnvironmentAndAreChecked) {
  run_threads({2, 1, {{"SIDELANE_TIMEOUT", "soon"}}}, [](Rank& rank) {
    const auto outcome = [&](const std::vector<std::string>& settings) {
      return error_of([&] {
        Context(
            rank.number, 2, [&](auto mine, auto all) { rank.allgather(mine, all); }, settings);
      });
    };
    EXPECT_THAT(outcome({}), HasSubstr("SIDELANE_TIMEOUT"));
    EXPECT_EQ(outcome({"SIDELANE_TIMEOUT=5"}), "no error");
    EXPECT_THAT(outcome({"SIDELANE_TIMEOUT=" + std::to_string(5 + rank.number)}),
                HasSubstr("settings differ"));
    EXPECT_THAT(outcome({"SIDELANE_TIMEOUT=5", rank.number == 0 ? "SIDELANE_STRICT=1" : "SIDELANE_STRIKT=1"}),
                HasSubstr("on rank 1: SIDELANE_STRIKT is not a setting; did you mean SIDELANE_STRICT?"));
    EXPECT_THAT(outcome({"node"}), HasSubstr("not of the form NAME=value"));
  });
}

}  // namespace
}  // namespace sidelane::test
