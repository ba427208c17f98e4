// What must not grow with the size of a job.
#include <malloc.h>

#include <deque>
#include <random>
#include <set>

#include "api/context.hpp"
#include "api/native_call.hpp"
#include "bootstrap/cores.hpp"
#include "engine/executor/executor.hpp"
#include "support/ranks.hpp"
#include "support/teams.hpp"
#include "transport/shm/shm_transport.hpp"

namespace sidelane::test {
namespace {

// Numbers the labels as Hosts must, and compares all that it says.
void expect_hosts(const core::Hosts& hosts, const std::vector<int>& labels) {
  std::map<int, std::size_t> numbers;
  std::vector<std::vector<int>> members;
  for (int rank = 0; rank < std::ssize(labels); ++rank) {
    const std::size_t host = numbers.try_emplace(labels[rank], numbers.size()).first->second;
    members.resize(numbers.size());
    members[host].push_back(rank);
    ASSERT_EQ(hosts.of(rank), host) << testing::PrintToString(labels);
  }
  ASSERT_EQ(hosts.ranks(), labels.size());
  ASSERT_EQ(hosts.count(), members.size()) << testing::PrintToString(labels);
  std::size_t fewest = labels.size();
  for (int host = 0; host < hosts.count(); ++host) {
    const core::RankSpan<int> ranks = hosts.members(host);
    ASSERT_EQ(std::vector<int>(ranks.begin(), ranks.end()), members[host]) << testing::PrintToString(labels);
    ASSERT_EQ(ranks.position(members[host].back()), ranks.size() - 1);
    ASSERT_EQ(ranks.position(members[host].back() + 1), std::nullopt);
    fewest = std::min(fewest, ranks.size());
  }
  ASSERT_EQ(hosts.fewest_members(), fewest) << testing::PrintToString(labels);
}

TEST(HostsOfATeam, AreTheSameWithAndWithoutATable) {
  std::mt19937 random(7);
  const auto up_to = [&](int most) { return 1 + static_cast<int>(random() % most); };
  for (int i = 0; i < 1500 && !HasFailure(); ++i) {
    std::vector<int> labels(up_to(90));
    const int width = up_to(12);
    for (int rank = 0; rank < std::ssize(labels); ++rank)
      labels[rank] = std::array{(rank + i) / width, rank % width, up_to(width)}[i % 3];
    core::Hosts hosts(labels);
    for (int depth = 0; depth < 3; ++depth) {
      expect_hosts(hosts, labels);
      ASSERT_TRUE(i % 3 == 2 || hosts.members(0).stride())
          << "a table for " << testing::PrintToString(labels);
      const int first = up_to(hosts.ranks()) / 3;
      const int stride = up_to(5);
      const auto ranks =
          core::RankSpan<int>::strided(first, stride, (hosts.ranks() - first + stride - 1) / stride);
      std::vector<int> part;
      for (const int rank : ranks) part.push_back(labels[rank]);
      labels = part;
      hosts = hosts.subset(ranks);
    }
  }
}

TEST(CoreRuns, DescribeWhatLaunchersBindToAndNothingWrongly) {
  for (const std::string list : {"0", "0-1023", "8-15,136-143", "1,3,5,7", "1023", "0-1,5", "0,2,5"}) {
    const core::CoreRuns runs = core::CoreRuns::of(core::parse_cores(list));
    EXPECT_EQ(runs.is_regular(), !list.ends_with(",5")) << list;
    EXPECT_EQ(core::format_cores(runs.cores()), runs.is_regular() ? list : "");
  }
}

TEST(PeerTables, KeepEachPeersStateInPlace) {
  core::PeerTable<int> table;
  const int& first = table.get(core::Peer{0}, -1);
  for (int peer = 1024; peer < 1 << 20; peer += 1024) table[core::Peer{peer}] = peer;
  EXPECT_EQ(table.find(core::Peer{0}), &first);
  EXPECT_EQ(table.find(core::Peer{1}), nullptr);
  EXPECT_EQ(table.size(), 1024);
  for (const auto& [peer, state] : table) ASSERT_EQ(table.find(peer), &state);
}

TEST(StartUp, TakesSixSmallExchangesOnOneHost) {
  run_threads({3}, [](Rank& rank) {
    std::vector<std::size_t> sizes;
    const Context context(rank.number, rank.size, [&](auto mine, auto all) {
      sizes.push_back(mine.size());
      rank.allgather(mine, all);
    });
    const bool are_cores_regular = core::CoreRuns::of(core::affinity_of(0)).is_regular();
    if (!are_cores_regular) std::erase(sizes, sizeof(cpu_set_t));
    EXPECT_THAT(sizes, testing::AllOf(testing::SizeIs(6), testing::Each(testing::Le(33))));
    rank.meet();
  });
}

// Rank 1 does what the earlier protocols do: it gathers a status, and after any failure the texts.
TEST(StartUp, RefusesAnEarlierProtocolInWordsThatBothShow) {
  run_threads({2}, [](Rank& rank) {
    const auto refusal = testing::HasSubstr("rank 1 runs another version of Sidelane than rank 0");
    if (rank.number == 0) {
      EXPECT_THAT(error_of([&] { rank.connect(); }), refusal);
    } else {
      EXPECT_EQ(rank.bootstrap().gather(SIDELANE_OK)[0], SIDELANE_PEER_FAILED);
      EXPECT_THAT(rank.bootstrap().gather_text("")[0], refusal);
    }
  });
}

TEST(StartUp, BroadcastsALongTextInPieces) {
  run_threads({3}, [](Rank& rank) {
    std::string text(core::MiB, ' ');
    for (std::size_t i = 0; i < text.size(); i += 997) text[i] = static_cast<char>(i);
    EXPECT_TRUE(rank.bootstrap().broadcast_text(rank.number == 2 ? text : "other", 2) == text);
  });
}

// A sanitizer has an allocator of its own, of which the C library knows nothing.
extern "C" [[gnu::weak]] std::size_t __sanitizer_get_current_allocated_bytes();  // NOLINT

std::int64_t heap_in_use() {
  const struct mallinfo2 heap = mallinfo2();
  const bool is_sanitized = __sanitizer_get_current_allocated_bytes != nullptr;
  return static_cast<std::int64_t>(is_sanitized ? __sanitizer_get_current_allocated_bytes()
                                                : heap.uordblks + heap.hblkhd);
}

// Rank 0 of a job of 100,000 ranks, 256 on a host. The others say at start-up what this one does, but for
// their hosts and doorbells.
class LargeJob : public testing::Test {
 protected:
  static constexpr int ranks = 100'000;
  static constexpr int per_host = 256;

  void allgather(const void* mine, void* all, std::size_t bytes) {
    for (int rank = 0; rank < ranks; ++rank) {
      std::byte* entry = static_cast<std::byte*>(all) + rank * bytes;
      std::memcpy(entry, mine, bytes);
      if (rank == 0 || bytes != sizeof(core::HostMap::PeerInfo) + 1) continue;
      auto info = core::decode<core::HostMap::PeerInfo>({entry, bytes});
      info.stack += rank / per_host;
      info.host += rank / per_host;
      info.doorbell = doorbells[rank % per_host].name();
      std::memcpy(entry, &info, sizeof info);
    }
  }

  std::deque<core::Doorbell> doorbells{per_host};
  core::Bootstrap bootstrap{0, ranks, [this](auto... arguments) { allgather(arguments...); }};
};

TEST_F(LargeJob, TakesLittleForATeamAndItsLogarithmicSchedules) {
  const core::HostMap where(bootstrap);
  ASSERT_EQ(where.hosts.count(), (ranks + per_host - 1) / per_host);
  const core::Team alike = team_of(core::PeerSpan::strided(0, 3, ranks / 3), 0, where.hosts);
  const std::int64_t before = heap_in_use();
  const core::Team team = team_of(core::PeerSpan::strided(0, 3, ranks / 3), 0, where.hosts);
  EXPECT_EQ(&team.routes(), &alike.routes());
  EXPECT_LT(heap_in_use() - before, 1024);

  std::vector<int> values(1000);
  const std::map<std::string, Call> calls{{"dissemination", barrier()},
                                          {"knomial", bcast(values, 7)},
                                          {"binomial", reduce(in_place, values, Op::sum, 0)},
                                          {"recursive_doubling", allreduce(in_place, values, Op::sum)},
                                          {"rabenseifner", allreduce(in_place, values, Op::sum)},
                                          {"host_aware", allreduce(in_place, values, Op::sum)}};
  for (const auto& [name, call] : calls) {
    core::Operation operation;
    describe_native(call, team, operation);
    const core::Algorithm& algorithm = core::find_algorithm(operation.shape.collective, name);
    const std::int64_t start = heap_in_use();
    core::Builder builder(0);
    algorithm.state_steps(builder, {operation.shape, team.topology(), core::tcp_costs});
    EXPECT_LT(heap_in_use() - start, 24 * 1024) << name;
    const core::Schedule schedule = std::move(builder).finish();
    EXPECT_LT(heap_in_use() - start, 24 * 1024) << name;
    EXPECT_GT(schedule.size(), 0) << name;
  }
}

// Takes any frame, and never answers.
class SilentNetwork final : public core::Transport, public core::Listener {
 public:
  Abilities abilities() override { return {.frame_bytes = frame_.size(), .eager_limit = frame_.size()}; }
  std::byte* reserve(core::Peer /*peer*/, std::size_t /*bytes*/) override { return frame_.data(); }
  void commit(core::Peer peer, std::size_t /*bytes*/) override { contacted.insert(peer); }
  bool poll(core::TransportEvents& /*events*/) override { return false; }
  void probe(core::Peer /*peer*/) override {}
  void disconnect() override {}
  Watch prepare_to_sleep(bool /*expecting*/) override { return {}; }

  std::set<core::Peer> contacted;

 private:
  std::array<std::byte, 8 * core::KiB> frame_{};
};

// The heap, and the rank's inbox as if all of it had been used, with 100 teams that each have a call in
// flight.
TEST_F(LargeJob, TakesAtMostFourMebibytesOfARank) {
  SilentNetwork remote;
  std::deque<core::Operation> calls(100);
  std::vector<int> values(10);
  const std::int64_t before = heap_in_use();

  const core::Configuration settings = core::agree_on_settings(bootstrap);
  const core::HostMap where(bootstrap);
  const std::size_t inboxes = core::ShmTransport::bytes_for(where);
  const auto prepare = [&](std::span<std::byte> memory) {
    core::HostSegment::prepare(memory.subspan(inboxes), where, false);
  };
  const auto file = std::make_shared<core::SharedFile>(
      bootstrap, where, inboxes + core::HostSegment::bytes_for(where), prepare);
  const core::HostSegment segment(file, inboxes, where);
  core::ShmTransport shm(file, where, settings.job, true);
  core::Network network(core::Peer{0}, where.hosts, remote, &shm);
  core::LocalMemory memory;
  core::Executor executor(network, memory, remote, {});
  for (int stride = 1; stride <= std::ssize(calls); ++stride) {
    core::Team team = team_of(core::PeerSpan::strided(0, stride, ranks / stride), 0, network.hosts(),
                              core::Sequence(stride));
    core::Operation& call = calls[stride - 1];
    describe_native(bcast(values, 0), team, call);
    call.take(team.sequence().next());
    call.arm(nullptr, false);
    executor.start(call);
    ASSERT_FALSE(call.error);
  }
  ASSERT_GT(remote.contacted.size(), 100);

  const std::int64_t heap = heap_in_use() - before;
  fmt::print("heap {} KiB, inbox {} KiB, {} peers on other hosts in contact\n", heap / 1024,
             inboxes / per_host / 1024, remote.contacted.size());
  EXPECT_LE(heap + inboxes / per_host, 4 * core::MiB);
}

}  // namespace
}  // namespace sidelane::test
