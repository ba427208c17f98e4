// Ranks that are late, absent, or waiting for each other.
#include <thread>

#include "support/ranks.hpp"

namespace sidelane::test {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::Each;
using testing::HasSubstr;
using testing::StartsWith;

// What Sidelane prints while `body` runs.
std::string said_during(const std::function<void()>& body) {
  testing::internal::CaptureStderr();
  body();
  return testing::internal::GetCapturedStderr();
}

// The parameter is SIDELANE_TRANSPORT.
class Stalls : public testing::TestWithParam<const char*> {
 protected:
  static Job job(int ranks, std::map<std::string, std::string> settings = {}) {
    settings["SIDELANE_TRANSPORT"] = GetParam();
    return {ranks, 1, settings};
  }
};

TEST_P(Stalls, OneRankNamesThoseAtFaultAndAllGetTheError) {
  const std::string said = said_during([] {
    run_job(job(6, {{"SIDELANE_TIMEOUT", "1"}}), [](Rank& rank, Context& context) {
      std::vector<int> values(300000, 1);
      context.world().run(barrier());
      const bool is_late = rank.number == 0 || rank.number == 4;
      if (is_late) rank.meet();
      EXPECT_THAT(error_of([&] { context.world().run(allreduce(in_place, values, Op::sum)); }),
                  AllOf(StartsWith("timed out"),
                        HasSubstr("never posted by ranks 0, 4; only waiting: ranks 1-3, 5")));
      std::fill(values.begin(), values.end(), -5);
      if (!is_late) rank.meet();
      context.world().run(barrier());
      EXPECT_THAT(values, Each(-5));
    });
  });
  EXPECT_THAT(said, StartsWith("sidelane: allreduce on the world team, sequence number 2: no progress for"));
  EXPECT_EQ(std::count(said.begin(), said.end(), '\n'), 1) << said;
}

TEST_P(Stalls, ASlowRankGetsOneWarningAndIsNoFailure) {
  const std::string said = said_during([] {
    run_job(job(4, {{"SIDELANE_WARN_AFTER", "500ms"}}), [](Rank& rank, Context& context) {
      std::optional<Team> team = context.world().split(rank.number == 0 ? -1 : 0, -rank.number);
      if (!team) return;
      if (rank.number == 1) std::this_thread::sleep_for(2500ms);
      std::array<std::array<int, 1>, 2> values{{{1}, {2}}};
      std::array requests{team->post(allreduce(in_place, values[0], Op::sum)),
                          team->post(allreduce(in_place, values[1], Op::sum))};
      for (Request& request : requests) request.wait();
      EXPECT_EQ(values[0][0] + values[1][0], 9);
    });
  });
  EXPECT_THAT(said,
              AllOf(HasSubstr("on the communicator of the job's ranks 3, 2, 1, sequence number 1"),
                    HasSubstr("never posted by rank 2 (the job's rank 1)"), HasSubstr("goes on waiting")));
  EXPECT_EQ(std::count(said.begin(), said.end(), '\n'), 1) << said;
}

TEST_P(Stalls, TheFirstCallIsNamedThoughItWentQuietLast) {
  const std::string said = said_during([] {
    run_job(job(3, {{"SIDELANE_WARN_AFTER", "1500ms"}}), [](Rank& rank, Context& context) {
      const std::array mine{1, 2, 3};
      std::array<int, 3> first{};
      std::array<int, 1> second{};
      rank.meet();
      std::this_thread::sleep_for(std::array{0ms, 400ms, 4000ms}[rank.number]);
      Request exchanged = context.world().post(alltoall(mine, first));
      context.world().run(bcast(second, 2));
      exchanged.wait();
    });
  });
  EXPECT_THAT(said, StartsWith("sidelane: alltoall on the world team, sequence number 1: no progress for"));
}

TEST_P(Stalls, RanksThatEachWaitForTheOtherAreToldWhy) {
  run_job(job(2), [](Rank& rank, Context& context) {
    std::vector<int> values(2);
    std::vector<int> more(4);
    const std::vector<Block> none{{0, 0}, {0, 0}};
    std::vector<Block> from_other = none;
    from_other[1 - rank.number].count = 2;
    std::array requests{
        context.world().post(bcast(values, 1 - rank.number)),
        context.world().post(alltoallv(std::span(more).first(2), none, std::span(more).last(2), from_other))};
    EXPECT_THAT(error_of([&] { requests[0].wait(); }),
                AllOf(StartsWith("mismatch"), HasSubstr("rank 0 calls bcast of 8 bytes, root 1"),
                      HasSubstr("rank 1 calls bcast of 8 bytes, root 0")));
    EXPECT_THAT(error_of([&] { requests[1].wait(); }),
                testing::ContainsRegex("mismatch: .*rank . sends 0 bytes where rank . receives 8"));
  });
}

TEST_P(Stalls, ARankThatHasFinishedWithoutItsPartIsFoundOut) {
  const std::string said = said_during([] {
    run_job(job(2), [](Rank& rank, Context& context) {
      std::vector<int> values(rank.number == 0 ? 0 : 100000);
      const std::vector<int> none;
      const std::vector<Block> nothing{{0, 0}, {0, 0}};
      const std::vector<Block> from_first{{0, std::ssize(values)}, {0, 0}};
      const std::array calls{bcast(values, 0), alltoallv(none, nothing, values, from_first),
                             bcast(values, 1)};
      for (std::size_t i = 0; rank.number == 0 && i < calls.size(); ++i) context.world().run(calls[i]);
      rank.meet();
      if (rank.number == 0) return;
      std::array requests{context.world().post(calls[0]), context.world().post(calls[1]),
                          context.world().post(calls[2])};
      EXPECT_THAT(error_of([&] { requests[0].wait(); }),
                  HasSubstr("rank 1 calls bcast of 400000 bytes, root 0, but rank 0 calls bcast of 0 bytes"));
      EXPECT_THAT(error_of([&] { requests[1].wait(); }),
                  HasSubstr("rank 0 sends 0 bytes where rank 1 receives 400000"));
      EXPECT_THAT(error_of([&] { requests[2].wait(); }),
                  HasSubstr("but rank 0 calls bcast of 0 bytes, root 1"));
    });
  });
  EXPECT_THAT(said, HasSubstr("ranks disagree on a call that has returned here"));
}

INSTANTIATE_TEST_SUITE_P(Over, Stalls, testing::Values("auto", "fabric"),
                         [](const auto& p) { return p.param; });

}  // namespace
}  // namespace sidelane::test
