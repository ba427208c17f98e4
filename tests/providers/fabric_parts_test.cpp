// The parts of the fabric transport's start-up that need no provider.
#include <fmt/core.h>
#include <sys/personality.h>

#include <filesystem>
#include <fstream>
#include <set>

#include "base/host_resources.hpp"
#include "bootstrap/cores.hpp"
#include "support/ranks.hpp"
#include "transport/fabric/cards.hpp"
#include "transport/fabric/start_up.hpp"

namespace sidelane::test {
namespace {

TEST(Cards, TheNearestAreThoseOfTheNumaNodeOrElseOfTheSocket) {
  setenv("HWLOC_SYNTHETIC", "package:2 numa:4 core:2 pu:1", 1);
  const core::HostTopology machine = core::HostTopology::read();
  unsetenv("HWLOC_SYNTHETIC");
  const auto cores = core::parse_cores;
  const std::array cards{cores("0-1"), cores("4-5"), cores("8-9"), cores("8-9"), cores("")};
  using testing::ElementsAre;
  EXPECT_THAT(core::nearest_of(machine, cores("5"), cards), ElementsAre(1));
  EXPECT_THAT(core::nearest_of(machine, cores("2"), cards), ElementsAre(0, 1));
  EXPECT_THAT(core::nearest_of(machine, cores("8-15"), cards), ElementsAre(2, 3));
  EXPECT_THAT(core::nearest_of(machine, cores("0-15"), cards), ElementsAre(0, 1, 2, 3, 4));
}

TEST(ProviderStartUp, GuardsForksWhereTheKernelDoesNot) {
  const int before = personality(UNAME26);
  {
    const core::ProviderStartUp start_up;
    EXPECT_STREQ(std::getenv("RDMAV_FORK_SAFE"), "1");
    EXPECT_STREQ(std::getenv("FI_EFA_FORK_SAFE"), "1");
  }
  personality(before);
  EXPECT_EQ(std::getenv("RDMAV_FORK_SAFE"), nullptr);
}

TEST(Discovery, AsksEfaForRemotePeersAlone) {
  run_threads({1, 1, {{"STAND_IN_PROVIDER", "efa"}, {"SIDELANE_PROVIDER", "efa"}}}, [](Rank& /*rank*/) {
    const core::ProviderStartUp start_up;
    const core::Discovery found = core::discover(core::Settings::from_environment());
    EXPECT_EQ(found.infos.at(0)->caps & (FI_LOCAL_COMM | FI_REMOTE_COMM), FI_REMOTE_COMM);
  });
}

TEST(RdmaLink, NeedsAnActivePortAndADeviceFile) {
  namespace fs = std::filesystem;
  const std::string root = fmt::format("{}/rdma-link-{}", testing::TempDir(), core::random_number());
  const auto write = [&](const std::string& path, const char* text) {
    fs::create_directories(fs::path(root + path).parent_path());
    std::ofstream(root + path) << text;
  };
  write("/sys/class/infiniband/mlx5_0/ports/1/state", "4: ACTIVE\n");
  EXPECT_FALSE(core::has_rdma_link(root));
  write("/dev/infiniband/uverbs0", "");
  EXPECT_TRUE(core::has_rdma_link(root));
  write("/sys/class/infiniband/mlx5_0/ports/1/state", "1: DOWN\n");
  EXPECT_FALSE(core::has_rdma_link(root));
  fs::remove_all(root);
}

TEST(TrialRing, VisitsEveryRankOnceAndChangesHostsWhereItCan) {
  for (const std::vector<int>& labels :
       {std::vector{0, 0}, {0, 0, 1, 1, 2, 2}, {0, 1, 0, 1}, {0, 0, 0, 1, 2, 2}}) {
    const core::Hosts hosts(labels);
    std::set<int> visited;
    int within_a_host = 0;
    int rank = 0;
    while (visited.insert(rank).second) {
      const int next = core::neighbor_across_hosts(hosts, rank, 1);
      EXPECT_EQ(core::neighbor_across_hosts(hosts, next, -1), rank);
      within_a_host += labels[next] == labels[rank] ? 1 : 0;
      rank = next;
    }
    EXPECT_EQ(visited.size(), labels.size());
    EXPECT_LE(within_a_host, hosts.count() == 1 ? 2 : labels[2] == 0 && labels[1] == 0 ? 1 : 0);
  }
}

TEST(SendFrames, AreStuckOnlyIfNoneHasComeBackBetweenTwoLooks) {
  int frame = 0;
  core::SendFrames<int> frames;
  frames.add(frame);
  EXPECT_FALSE(frames.is_stuck());
  frames.take_next();
  EXPECT_FALSE(frames.has_one_for(0));
  EXPECT_FALSE(frames.is_stuck());
  EXPECT_TRUE(frames.is_stuck());
  frames.give_back(frame);
  frames.take_next();
  EXPECT_FALSE(frames.is_stuck());
}

TEST(AddressTable, KeepsWhatAHostsRanksShareOnlyOnce) {
  constexpr int ranks = 100'000;
  constexpr int per_host = 128;
  std::vector<int> labels(ranks);
  for (int rank = 0; rank < ranks; ++rank) labels[rank] = rank / per_host;
  // As over TCP: three addresses that differ within a host by their ports.
  const auto record_of = [](int rank) {
    const std::string port{static_cast<char>(rank * 7), static_cast<char>(rank >> 2)};
    const std::string address = fmt::format("{:15}{}", rank / per_host, port);
    return address + address + address;
  };
  std::vector<std::string> sent(ranks);
  for (int rank = 0; rank < ranks; ++rank)
    sent[rank] = std::string{51, 0} + record_of(rank) + std::string(128, 0);
  std::size_t done = 0;
  const core::Bootstrap simulated(0, ranks, [&](const void* mine, void* all, std::size_t bytes) {
    EXPECT_EQ(std::string(static_cast<const char*>(mine), bytes), sent[0].substr(done, bytes));
    EXPECT_LE(bytes * ranks, core::MiB);
    for (int rank = 0; rank < ranks; ++rank)
      sent[rank].copy(static_cast<char*>(all) + rank * bytes, bytes, done);
    done += bytes;
  });
  core::AddressTable table(simulated, core::Hosts(labels), record_of(0));
  std::size_t shared = 0;
  table.share([&](std::span<const std::byte> values) {
    core::Mapping copy(shared = values.size());
    std::copy(values.begin(), values.end(), copy.data());
    return copy;
  });
  EXPECT_EQ(shared, table.bytes());
  for (int rank = 0; rank < ranks; rank += 37) ASSERT_EQ(table.record_of(rank), record_of(rank));
  EXPECT_LT(table.bytes(), 7 * ranks);
}

}  // namespace
}  // namespace sidelane::test
