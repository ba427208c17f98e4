// The fabric transport on imitations of providers for which there is no hardware here.
#include <dlfcn.h>
#include <fmt/core.h>

#include <cstring>

#include "native/native_case.hpp"
#include "providers/stand_in.hpp"
#include "support/ranks.hpp"
#include "transport/fabric/start_up.hpp"

namespace sidelane::test {
namespace {

using core::Collective;
using core::FabricTransport;
using core::Peer;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::MatchesRegex;
using Variables = std::map<std::string, std::string>;

// Loaded first, so that Sidelane finds it by its soname.
stand_in::Counts& counts =
    *reinterpret_cast<stand_in::Counts* (*)()>(dlsym(dlopen(STAND_IN, RTLD_NOW), "stand_in_counts"))();

class StandIn : public testing::Test {
 protected:
  void SetUp() override { std::construct_at(&counts); }
  void TearDown() override {
    EXPECT_EQ(counts.violations, 0);
    EXPECT_EQ(counts.open_registrations, 0);
  }
};

Job on(const std::string& provider, int ranks, Variables more = {}) {
  more["STAND_IN_PROVIDER"] = provider;
  return {ranks, ranks, more};
}

void with_transports(const Job& job, const std::function<void(Rank&, FabricTransport&)>& body) {
  run_threads(job, [&](Rank& rank) {
    const core::Hosts one_stack(std::vector(job.ranks, 0));
    const auto transports =
        start_fabric(rank.bootstrap(), core::Settings::from_environment(), one_stack, 7, 1);
    body(rank, *transports.at(0));
    rank.meet();
  });
}

struct Started {
  std::vector<std::string> descriptions;  // by rank
  std::string said;
};

Started start(const Job& job) {
  Started started{std::vector<std::string>(job.ranks), ""};
  testing::internal::CaptureStderr();
  with_transports(job, [&](Rank& rank, FabricTransport& transport) {
    started.descriptions[rank.number] = transport.description();
  });
  started.said = testing::internal::GetCapturedStderr();
  return started;
}

void run_and_check(Team& team, Collective collective, std::int64_t count) {
  NativeCase buffers({collective, team.size(), 0, false, count}, team.rank());
  team.post(buffers.call()).wait();
  EXPECT_TRUE(buffers.is_right()) << core::traits(collective).name << " of " << count;
}

void run_some_collectives(const Job& job) {
  run_job(job, [](Rank& /*rank*/, Context& context) {
    Team& team = context.world();
    for (const Collective collective : {Collective::allreduce, Collective::alltoallv, Collective::bcast}) {
      for (const std::int64_t count : {1, 1500, 20'000, 300'000}) run_and_check(team, collective, count);
    }
  });
}

const auto on_tcp = MatchesRegex("(net|tcp) on lo");

TEST_F(StandIn, TheTrialFindsWhatEachProviderLacks) {
  EXPECT_THAT(start(on("cxi", 2)).descriptions, ElementsAre("cxi on cxi0 (tokens)", "cxi on cxi1 (tokens)"));
  EXPECT_EQ(start(on("efa", 2)).descriptions[0], "efa on rdmap0s6-rdm (polled)");
  EXPECT_EQ(start(on("opx", 2)).descriptions[0], "opx on hfi1_0 (tokens) (polled)");
  EXPECT_THAT(start(on("psm3", 3, {{"SIDELANE_PROVIDER", "psm3"}})).descriptions,
              testing::Each("psm3 on eth0 (polled)"));
  const Started verbs = start(on("verbs;ofi_rxm", 2));
  EXPECT_THAT(verbs.descriptions, ElementsAre("verbs;ofi_rxm on mlx5_0", "verbs;ofi_rxm on mlx5_1"));
  EXPECT_EQ(verbs.said, "");
}

TEST_F(StandIn, CollectivesAreRightOnEachProvider) {
  for (const stand_in::Imitation& imitation : stand_in::imitations) {
    SCOPED_TRACE(imitation.provider);
    counts.writes = counts.reordered = 0;
    run_some_collectives(on(imitation.provider, 3, {{"SIDELANE_PROVIDER", imitation.provider}}));
    EXPECT_GT(counts.writes, 30);
    EXPECT_GT(counts.reordered, 0);
  }
}

TEST_F(StandIn, Psm3OnEthernetIsNotChosen) {
  const Started started = start(on("psm3", 2));
  EXPECT_THAT(started.descriptions, testing::Each(on_tcp));
  EXPECT_EQ(started.said, "");
}

TEST_F(StandIn, CompletionDataThatNeverComesIsReplacedByTokens) {
  const Started started = start(on("efa", 3, {{"STAND_IN_FAULTS", "drops_cq_data"}}));
  EXPECT_THAT(started.descriptions, testing::Each(AllOf(HasSubstr("efa"), HasSubstr("(tokens)"))));
  EXPECT_THAT(started.said, HasSubstr("came without its signal"));
}

TEST_F(StandIn, AllTakeTheNextProviderIfOneRankCannotOpenTheFirst) {
  const Started started = start(on("opx", 3, {{"STAND_IN_FAULTS", "does_not_open"}}));
  EXPECT_THAT(started.descriptions, testing::Each(on_tcp));
  EXPECT_THAT(started.said,
              MatchesRegex("sidelane: using [^\n]*cannot open opx on hfi1_0: fi_endpoint[^\n]*\n"));
}

TEST_F(StandIn, AllTakeTheNextProviderIfTheFirstFailsItsTrial) {
  for (const auto& [fault, reason] :
       {std::pair("never_sends", "has not answered in 1 s"), std::pair("shortens_writes", "wrong bytes")}) {
    const Started started = start(on("opx", 3, {{"STAND_IN_FAULTS", fault}, {"SIDELANE_LINK_TIMEOUT", "1"}}));
    EXPECT_THAT(started.descriptions, testing::Each(on_tcp));
    EXPECT_THAT(started.said, AllOf(HasSubstr("in a trial of opx on hfi1_0"), HasSubstr(reason)));
  }
}

TEST_F(StandIn, ANamedProviderThatFailsIsAnErrorOnAllRanks) {
  run_threads(on("opx", 2, {{"STAND_IN_FAULTS", "shortens_writes"}, {"SIDELANE_PROVIDER", "opx"}}),
              [](Rank& rank) {
                EXPECT_THAT(error_of([&] { rank.connect(); }),
                            AllOf(HasSubstr("unavailable"), HasSubstr("wrong bytes")));
              });
}

TEST_F(StandIn, RanksTakeAllCardsInTurn) {
  const std::vector<std::string> all = start(on("cxi", 5)).descriptions;
  for (int rank = 0; rank < 5; ++rank) EXPECT_THAT(all[rank], HasSubstr(fmt::format("on cxi{}", rank % 4)));
}

TEST_F(StandIn, CardsThatDoNotReachEachOtherAreLeftForTheFirst) {
  const Job job =
      on("verbs;ofi_rxm", 2, {{"STAND_IN_FAULTS", "separate_cards"}, {"SIDELANE_LINK_TIMEOUT", "2"}});
  EXPECT_THAT(start(job).descriptions, testing::Each("verbs;ofi_rxm on mlx5_0"));
}

TEST_F(StandIn, StartUpContactsTwoPeersOfEachRank) {
  start(on("opx", 8));
  EXPECT_EQ(counts.addresses, 2 * 8);
}

// Of both ranks together.
int registrations_in(Rank& rank, const std::function<void()>& body) {
  rank.meet();
  const int before = counts.registrations;
  rank.meet();
  body();
  rank.meet();
  return counts.registrations - before;
}

TEST_F(StandIn, AnAllreduceOf32MiBMakesAtMostFourRegistrations) {
  run_job(on("verbs;ofi_rxm", 2), [](Rank& rank, Context& context) {
    const std::vector<std::int64_t> own(4 << 20, rank.number + 1);
    std::vector<std::int64_t> sums(own.size());
    const auto run = [&] { context.world().post(allreduce(own, sums, Op::sum)).wait(); };
    const int made = registrations_in(rank, run);
    EXPECT_THAT(made, AllOf(testing::Gt(0), testing::Le(2 * 4)));
    if (rank.number == 0) fmt::print("{} registrations on two ranks\n", made);
    EXPECT_EQ(std::count(sums.begin(), sums.end(), 3), std::ssize(sums));
  });
}

TEST_F(StandIn, APersistentOperationRegistersOnlyInItsFirstStart) {
  for (const char* algorithms : {"", "allreduce=recursive_doubling,alltoall=bruck"}) {  // with scratch space
    run_job(on("efa", 3, {{"SIDELANE_ALGORITHMS", algorithms}}), [](Rank& rank, Context& context) {
      for (const Collective collective : {Collective::allreduce, Collective::alltoall}) {
        NativeCase buffers({collective, rank.size, 0, false, 100'000}, rank.number);
        std::optional<Request> request = context.world().prepare(buffers.call());
        const auto run = [&] {
          buffers.reset();
          request->start();
          request->wait();
          EXPECT_TRUE(buffers.is_right());
        };
        EXPECT_GT(registrations_in(rank, run), 0);
        for (int again = 0; again < 2; ++again) EXPECT_EQ(registrations_in(rank, run), 0);
        const int open = counts.open_registrations;
        registrations_in(rank, [&] { request.reset(); });
        EXPECT_LT(counts.open_registrations, open);
      }
    });
  }
}

TEST_F(StandIn, MediumMessagesGoThroughTheRegisteredPool) {
  run_job(on("verbs;ofi_rxm", 2), [](Rank& rank, Context& context) {
    Team& team = context.world();
    const auto run = [&] { run_and_check(team, Collective::alltoall, 10'000); };
    EXPECT_EQ(registrations_in(rank, run), 2 * 2) << "a pool for each direction";
    const int writes = counts.writes;
    EXPECT_EQ(registrations_in(rank, run), 0);
    EXPECT_EQ(counts.writes, writes + 2);
  });
}

// The first byte of each frame, and -1 for a loss.
class Arrivals final : public core::TransportEvents {
 public:
  void on_frame(Peer /*from*/, std::span<const std::byte> frame) override {
    seen.push_back(static_cast<int>(frame[0]));
  }
  void on_signal(core::Token /*signal*/) override {}
  void on_written(core::Token /*cookie*/) override {}
  void on_lost(Peer /*peer*/, const std::string& /*reason*/) override { seen.push_back(-1); }
  void on_cut_off(Peer peer, const std::string& reason) override { on_lost(peer, reason); }

  bool await(core::Transport& transport, std::size_t count) {
    return eventually([&] {
      transport.poll(*this);
      return seen.size() >= count;
    });
  }

  std::vector<int> seen;
};

bool try_send(core::Transport& transport, int peer, int value, std::size_t bytes = 4000) {
  std::byte* frame = transport.reserve(Peer{peer}, bytes);
  if (frame == nullptr) return false;
  std::memset(frame, value, bytes);
  transport.commit(Peer{peer}, bytes);
  return true;
}

TEST_F(StandIn, SmallFramesAreInjectedAndKeepTheirPlace) {
  with_transports(on("efa", 2), [](Rank& rank, FabricTransport& transport) {
    Arrivals arrivals;
    if (rank.number == 0) {
      const int before = counts.injected;
      for (int value = 0; value < 4; ++value)
        EXPECT_TRUE(try_send(transport, 1, value, value % 2 == 0 ? 4000 : 8));
      EXPECT_EQ(counts.injected, before + 2);
    } else {
      EXPECT_TRUE(arrivals.await(transport, 4));
      EXPECT_THAT(arrivals.seen, testing::IsSupersetOf({0, 1, 2, 3}));
      EXPECT_TRUE(std::is_sorted(arrivals.seen.begin(), arrivals.seen.begin() + 4));
    }
    transport.drain(arrivals, core::Clock::now() + std::chrono::seconds(30));
  });
}

TEST_F(StandIn, WithoutAWaitDescriptorNapsGrowUnlessAWriteIsUnderWay) {
  using namespace std::chrono_literals;
  with_transports(on("opx", 2), [](Rank& /*rank*/, FabricTransport& transport) {
    const auto last_of_many_naps = [&] {
      for (int nap = 0; nap < 100; ++nap)
        std::this_thread::sleep_for(transport.prepare_to_sleep(true).limit + 400us);
      return transport.prepare_to_sleep(true).limit;
    };
    EXPECT_EQ(last_of_many_naps(), 1ms);
    transport.abilities().writer->expect_writes(1);
    EXPECT_EQ(last_of_many_naps(), 50us);
  });
}

TEST_F(StandIn, AGoodbyeThatCompletesFirstIsStillDeliveredLast) {
  with_transports(on("cxi", 2), [](Rank& rank, FabricTransport& transport) {
    Arrivals arrivals;
    for (int value = 0; rank.number == 0 && value < 4; ++value) EXPECT_TRUE(try_send(transport, 1, value));
    if (rank.number == 0) return transport.drain(arrivals, core::Clock::now() + std::chrono::seconds(30));
    counts.reordered = 0;
    EXPECT_TRUE(arrivals.await(transport, 5));
    EXPECT_THAT(arrivals.seen, ElementsAre(0, 1, 2, 3, -1));
    EXPECT_GT(counts.reordered, 0);
    transport.drain(arrivals, core::Clock::now() + std::chrono::seconds(30));
  });
}

// Ranks 2 to 10 never poll, so nothing that is sent to them completes.
TEST_F(StandIn, NineSlowPeersLeaveSendFramesForAnother) {
  std::atomic<bool> has_arrived = false;
  with_transports(on("opx", 12), [&](Rank& rank, FabricTransport& transport) {
    Arrivals arrivals;
    if (rank.number == 1) has_arrived = arrivals.await(transport, 100);
    if (rank.number != 0) return;
    int held = 0;
    for (int slow = 2; slow <= 10; ++slow) {
      while (try_send(transport, slow, 0)) ++held;
    }
    EXPECT_GT(held, 64);
    int sent = 0;
    EXPECT_TRUE(eventually([&] {
      transport.poll(arrivals);
      while (sent < 100 && try_send(transport, 1, 0)) ++sent;
      return has_arrived.load();
    }));
  });
}

}  // namespace
}  // namespace sidelane::test
