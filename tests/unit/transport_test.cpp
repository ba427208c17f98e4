// The parts of the transports that need no peer.
#include <unistd.h>

#include <set>

#include "bootstrap/cores.hpp"
#include "messaging/copy_method_tuner.hpp"
#include "messaging/slot_table.hpp"
#include "support/ranks.hpp"
#include "transport/fabric/choice.hpp"
#include "transport/fabric/library.hpp"

namespace sidelane::test {
namespace {

using core::Candidate;

TEST(SlotTable, RefusesStaleTokensAlsoWhenSequenceNumbersWrap) {
  core::SlotTable<int> table;
  core::Token stale = table.insert(0);
  for (int i = 1; i < 1000; ++i) {
    table.erase(stale);
    const core::Token fresh = table.insert(i);
    ASSERT_EQ(table.find(stale), nullptr);
    ASSERT_EQ(*table.find(fresh), i);
    stale = fresh;
  }
}

std::vector<Candidate> host(const std::string& subnet, int number, bool has_verbs) {
  const std::string end = std::to_string(number);
  std::vector<Candidate> candidates{{"tcp;ofi_rxm", subnet + "0/24", "eth0", subnet + end},
                                    {"net", "127.0.0.1/32", "lo", "127.0.0.1", true},
                                    {"net", "172.17.0.0/16", "docker0", "172.17.0.1"},
                                    {"net", subnet + "0/24", "eth0", subnet + end}};
  if (has_verbs) candidates.push_back({"verbs;ofi_rxm", "IB-0xfe80", "mlx5_0", "10.9.0." + end});
  return core::parse_candidates(serialize(candidates));
}

std::string choice(const std::vector<std::vector<Candidate>>& all, const std::vector<int>& hosts = {0, 1}) {
  const Candidate& chosen = all[1][choose_candidate(all, hosts, 1)];
  return chosen.provider + " on " + chosen.interface;
}

TEST(ProviderChoice, PrefersRdmaIfAllHostsHaveIt) {
  EXPECT_EQ(choice({host("10.0.0.", 1, true), host("10.0.0.", 2, true)}), "verbs;ofi_rxm on mlx5_0");
  EXPECT_EQ(choice({host("10.0.0.", 1, false), host("10.0.0.", 2, true)}), "net on eth0");
}

TEST(ProviderChoice, SkipsAddressesThatSeveralHostsHave) {
  EXPECT_EQ(choice({host("10.0.0.", 1, false), host("10.0.1.", 1, false)}), "net on eth0");
  const std::vector<Candidate> loopback_only{host("", 0, false)[1]};
  EXPECT_THAT(error_of([&] {
                choice({loopback_only, loopback_only});
              }),
              testing::HasSubstr("no libfabric provider joins all hosts"));
}

TEST(ProviderChoice, UsesLoopbackOnOneHost) {
  EXPECT_EQ(choice({host("10.0.0.", 1, false), host("10.0.0.", 1, false)}, {0, 0}), "net on lo");
}

TEST(ProviderStartUp, LeavesTheArrayThatAnotherThreadsGetenvMayBeReading) {
  setenv("SET_BY_THE_PROGRAM", "1", 1);
  char** const read = environ;
  std::size_t count = 0;
  while (read[count] != nullptr) ++count;
  const std::vector<char*> entries(read, read + count + 1);
  std::set<char**> arrays;
  for (int context = 0; context < 100; ++context) {
    const core::ProviderStartUp starting;
    ASSERT_STREQ(std::getenv("FI_MR_CACHE_MONITOR"), "disabled");
    ASSERT_TRUE(std::equal(entries.begin(), entries.end(), read));
    arrays.insert(environ);
  }
  EXPECT_EQ(arrays.size(), 1U);
  EXPECT_EQ(std::getenv("FI_MR_CACHE_MONITOR"), nullptr);
  EXPECT_STREQ(std::getenv("SET_BY_THE_PROGRAM"), "1");
  unsetenv("SET_BY_THE_PROGRAM");
}

TEST(CopyMethodTuner, FollowsTheFasterWayWhenThatChanges) {
  core::MessageContext context;
  core::Message message{.bytes = 1 << 20};
  message.context = &context;
  core::CopyMethodTuner chooser;
  const auto rings_in_100 = [&](int ring_us, int single_copy_us) {
    int rings = 0;
    for (int i = 0; i < 100; ++i) {
      const bool is_ring = chooser.begin(message, {}) == core::CopyMethodTuner::ring;
      chooser.end(message,
                  core::Clock::time_point(std::chrono::microseconds(is_ring ? ring_us : single_copy_us)));
      rings += is_ring ? 1 : 0;
    }
    return rings;
  };
  EXPECT_GT(rings_in_100(80, 110), 90);
  EXPECT_LT(rings_in_100(500, 110), 10);
  EXPECT_GT(rings_in_100(80, 110), 75);
}

cpu_set_t cores(std::initializer_list<int> numbers) {
  cpu_set_t set;
  CPU_ZERO(&set);
  for (const int number : numbers) CPU_SET(number, &set);
  return set;
}

TEST(Cores, AreSpareIfTheyAreTheJobsAndNoRanks) {
  const cpu_set_t spare = core::spare_cores(cores({0, 1, 2, 3}), std::array{cores({0}), cores({2, 5})});
  const cpu_set_t expected = cores({1, 3});
  EXPECT_TRUE(CPU_EQUAL(&spare, &expected));
}

}  // namespace
}  // namespace sidelane::test
