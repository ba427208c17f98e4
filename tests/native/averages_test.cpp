// Op::avg, and the native API's report and timeline.
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "support/ranks.hpp"

namespace sidelane::test {
namespace {

using testing::AllOf;
using testing::Each;
using testing::HasSubstr;

// Element i is (i % 100) * (rank + 1), so over three ranks its average is (i % 100) * 2.
template <class T>
std::vector<T> multiples(std::size_t count, int factor, std::size_t first = 0) {
  std::vector<T> values(count);
  for (std::size_t i = 0; i < count; ++i)
    values[i] = static_cast<T>(static_cast<float>((first + i) % 100 * factor));
  return values;
}

template <class T>
void check_averages(Team& team, std::size_t part, bool posts) {
  const auto make = [&](const Call& call) { posts ? void(team.post(call).wait()) : team.run(call); };
  const std::vector<T> mine = multiples<T>(3 * part, team.rank() + 1);
  std::vector<T> all = mine;
  make(allreduce(in_place, all, Op::avg));
  EXPECT_TRUE(all == multiples<T>(3 * part, 2));
  all = mine;
  make(reduce(mine, all, Op::avg, 1));
  EXPECT_TRUE(all == (team.rank() == 1 ? multiples<T>(3 * part, 2) : mine));
  std::vector<T> own(part);
  make(reduce_scatter_block(mine, own, Op::avg));
  EXPECT_TRUE(own == multiples<T>(part, 2, team.rank() * part));
}

TEST(Averages, AreRightWhetherRanksRunOrPost) {
  run_job({3}, [](Rank& rank, Context& context) {
    for (const bool posts : {false, true, rank.number == 1}) {
      for (const std::size_t part : {0, 7, 40001}) check_averages<float>(context.world(), part, posts);
      check_averages<std::complex<double>>(context.world(), 5, posts);
      check_averages<long double>(context.world(), 5, posts);
    }
  });
}

TEST(Averages, OfNarrowFloatsRoundToNearest) {
  run_job({3}, [](Rank& rank, Context& context) {
    // 1, and a third.
    for (const auto& [type, one, third] :
         {std::tuple(Type::float16, 0x3c00, 0x3555), std::tuple(Type::bfloat16, 0x3f80, 0x3eab)}) {
      std::vector<std::uint16_t> values(37, rank.number == 0 ? one : 0);
      context.world().post(allreduce(in_place, {values.data(), 37, type}, Op::avg)).wait();
      EXPECT_THAT(values, Each(third));
    }
  });
}

TEST(Averages, AreRefusedWhereTheyHaveNoMeaningAndAreNoSums) {
  run_job({2}, [](Rank& rank, Context& context) {
    std::array<int, 1> whole{};
    std::array<float, 1> real{};
    const auto outcome = [&](const Call& call) { return error_of([&] { context.world().run(call); }); };
    EXPECT_THAT(outcome(allreduce(in_place, whole, Op::avg)),
                HasSubstr("avg, which is not defined on type int32"));
    EXPECT_THAT(outcome(scan(in_place, real, Op::avg)), HasSubstr("which a scan does not have"));
    EXPECT_THAT(outcome(allreduce(in_place, real, rank.number == 0 ? Op::avg : Op::sum)),
                AllOf(HasSubstr("avg on float32"), HasSubstr("sum on float32")));
  });
}

TEST(NativeReport, CountsEveryFormAndComesWithATimeline) {
  const std::string stem = testing::TempDir() + "native-report-" + std::to_string(getpid());
  run_job({2, 1, {{"SIDELANE_REPORT", stem + ".json"}, {"SIDELANE_TRACE", stem + ".trace"}}},
          [](Rank& rank, Context& context) {
            Team& world = context.world();
            std::array<int, 5> values{};
            world.run(allreduce(in_place, values, Op::sum));
            Request persistent = world.prepare(allreduce(in_place, values, Op::sum));
            for (int start = 0; start < 2; ++start) {
              persistent.start();
              persistent.wait();
            }
            world.post(rank.number == 0 ? send_to(values, 1) : receive_from(values, 0)).wait();
            context.report();
            context.report();
          });
  const auto take = [](const std::string& file) {
    std::ifstream in(file);
    std::string text(std::istream_iterator<char>(in), {});  // without white space
    std::filesystem::remove(file);
    return text;
  };
  EXPECT_THAT(take(stem + ".json"),
              AllOf(HasSubstr(R"("allreduce":{"offloaded":6,"passed_through":0,"triggered":0,"bytes":120,)"),
                    HasSubstr(R"("send":{"offloaded":1,)"), HasSubstr(R"("receive":{"offloaded":1,)")));
  EXPECT_THAT(take(stem + ".trace"),
              AllOf(HasSubstr("postallreduce"), HasSubstr("waitreceive"), HasSubstr("rank1")));
}

}  // namespace
}  // namespace sidelane::test
