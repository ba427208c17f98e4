// A DPU's engine, on loopback, against clients that misbehave. Each test ends by running
// a job, since a fault must cost only its own connection.
#include <sys/stat.h>

#include <fstream>

#include "api/native_call.hpp"
#include "support/dpu.hpp"
#include "support/teams.hpp"

namespace sidelane::test {
namespace {

using namespace std::chrono_literals;
using core::Channel;
using core::Clock;
using core::Key;
using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;

void send_raw(const Channel& channel, std::span<const std::byte> bytes) {
  ASSERT_EQ(send(channel.socket().get(), bytes.data(), bytes.size(), MSG_NOSIGNAL), std::ssize(bytes));
}

TEST(Daemon, RefusesStrayBytesOtherVersionsAndLongMessages) {
  const Dpu dpu;
  const auto answer_to = [&](const auto& bytes) {
    Channel channel = dpu.connect();
    send_raw(channel, std::as_bytes(std::span(&bytes, 1)));
    return last_word(channel);
  };
  EXPECT_THAT(answer_to("GET / HTTP/1.1\r\n\r\n"), HasSubstr("does not speak Sidelane's protocol"));
  EXPECT_THAT(answer_to(Channel::Header{.version = 7}),
              HasSubstr("version 7 of the control protocol, and this side version 4"));
  EXPECT_THAT(answer_to(Channel::Header{.bytes = 1U << 30}),
              HasSubstr("1073741824 bytes is past the limit of 1024"));
  EXPECT_THAT(answer_to(std::pair(Channel::Header{.bytes = 8}, ~std::uint64_t{0})), HasSubstr("malformed"));
  Channel early = dpu.connect();
  early.send(control::CreateStatusQuery(early.builder()));
  EXPECT_THAT(last_word(early), HasSubstr("out of turn"));
  dpu.expect_serving();
}

TEST(Daemon, IdleConnectionsLockNobodyOut) {
  const Dpu dpu({"--max-clients=3"});
  core::take_all_descriptors_allowed();
  std::deque<Channel> idle;
  for (int i = 0; i < 520; ++i) idle.push_back(dpu.connect());
  dpu.expect_serving();
  EXPECT_THAT(last_word(idle.front()), HasSubstr("too many connections are waiting"));
}

TEST(Daemon, RefusesAWrongKeyAndAReplayedProof) {
  const Dpu dpu;
  EXPECT_THAT(error_of([&] {
                core::reach_engine({&dpu.address, 1}, Key::random(), 0s);
              }),
              HasSubstr("the key is not this engine's"));

  std::array<Key::Bytes, 2> nonces{};
  const auto prove = [&](Channel& channel) {
    core::MessageBuilder& builder = channel.builder();
    const auto nonce = core::build_bytes(builder, nonces[1]);
    channel.send(control::CreateProof(
        builder, nonce,
        core::build_bytes(builder, dpu.key().sign("client", std::as_bytes(std::span(nonces))))));
  };
  Channel first = dpu.connect();
  std::memcpy(nonces[0].data(),
              core::expect<control::Challenge>(first.await(Clock::now() + 30s)).nonce()->data(),
              nonces[0].size());
  prove(first);
  EXPECT_NE(first.await(Clock::now() + 30s).body_as_Welcome(), nullptr);
  Channel second = dpu.connect();
  prove(second);
  EXPECT_THAT(last_word(second), HasSubstr("the key is not this engine's"));

  // Nor can one who has watched a handshake speak on its connection.
  Channel watched = dpu.admitted();
  const std::array<Channel::Header, 4> forged{{{.bytes = 24}}};
  send_raw(watched, std::as_bytes(std::span(forged)));
  EXPECT_THAT(last_word(watched), HasSubstr("not authentic"));
  dpu.expect_serving();
}

TEST(Daemon, EnginesWithDifferentKeysDoNotMeet) {
  const std::array<Dpu, 2> dpus;
  run_threads({2}, [&](Rank& rank) {
    const core::Bootstrap bootstrap = rank.bootstrap();
    core::Configuration settings = core::agree_on_settings(bootstrap);
    settings.engine = core::Placement::dpu;
    Channel channel = dpus.at(rank.number).admitted();
    core::BufferExporter exporter;
    EXPECT_THAT(
        error_of([&] { join_engine(bootstrap, core::HostMap(bootstrap), settings, channel, exporter); }),
        HasSubstr("the engines of ranks 0 and 1 have different keys"));
  });
  dpus[0].expect_serving();
}

TEST(Daemon, ADescriptorReachesOnlyWhatItsRankHasExposed) {
  const Dpu dpu;
  run_threads({1}, [&](Rank& rank) {
    constexpr auto readable = core::RankEnd::readable;
    constexpr auto writable = core::RankEnd::writable;
    std::vector<int> source(2000, 1);
    std::vector<int> target(2000, 0);
    const std::span half = std::span(target).first(1000);
    const auto stretched = [](const control::Run& run) { return core::run_of(8000, core::place_of(run)); };
    std::array forgers{Forger(dpu, rank), Forger(dpu, rank), Forger(dpu, rank), Forger(dpu, rank),
                       Forger(dpu, rank)};
    auto& [too_short, too_long, read_only, thief, honest] = forgers;

    EXPECT_THAT(too_short.copy(8000, too_short.expose(source, readable), too_short.expose(half, writable)),
                HasSubstr("points outside its buffers"));
    EXPECT_THAT(
        too_long.copy(8000, too_long.expose(source, readable), stretched(too_long.expose(half, writable))),
        HasSubstr("cannot reach the rank's memory"));
    EXPECT_THAT(read_only.copy(8000, read_only.expose(source, readable), read_only.expose(target, readable)),
                HasSubstr("cannot reach the rank's memory"));
    EXPECT_THAT(thief.copy(8000, honest.expose(source, readable), thief.expose(target, writable)),
                HasSubstr("cannot reach the rank's memory"));
    EXPECT_THAT(target, testing::Each(0));
    EXPECT_EQ(honest.copy(8000, honest.expose(source, readable), honest.expose(target, writable)),
              "no error");
    EXPECT_EQ(target, source);
  });
  dpu.expect_serving();
}

TEST(Daemon, ExposesWithTheLeastAccess) {
  const auto access = [](const Call& call, core::Space space) {
    const core::Team team = team_of(core::PeerSpan::strided(0, 1, 2), 0, core::Hosts(std::array{0, 1}));
    core::Operation operation;
    describe_native(call, team, operation);
    operation.schedule = operation.team->plan(operation.shape);
    return access_needed(operation, space);
  };
  std::vector<int> in(10000);
  std::vector<int> out(10000);
  EXPECT_EQ(access(alltoall(in, out), core::Space::send), core::RankEnd::readable);
  EXPECT_EQ(access(alltoall(in, out), core::Space::receive), core::RankEnd::writable);
  EXPECT_EQ(access(bcast(out, 0), core::Space::receive), core::RankEnd::readable);
  EXPECT_EQ(access(alltoall(in_place, out), core::Space::receive),
            core::RankEnd::readable | core::RankEnd::writable);
}

TEST(Daemon, RefusesClearlyPastEachLimit) {
  const Dpu dpu({"--max-clients=2", "--max-operations=10", "--max-memory=1M"});
  run_job(dpu.job(2), [&](Rank& rank, Context& context) {
    EXPECT_THAT(error_of([&] { dpu.status([](const auto&) {}); }),
                HasSubstr("has 2 clients, the limit that sidelaned --max-clients sets"));
    std::vector<int> values(1 << 20);
    EXPECT_THAT(error_of([&] { context.world().post(alltoall(in_place, values)).wait(); }),
                AllOf(StartsWith("no memory"),
                      HasSubstr("past the limit of 1 MiB that sidelaned --max-memory sets")));
    if (rank.number == 1) rank.meet();
    std::vector<Request> requests(11);
    for (Request& request : requests) request = context.world().post(barrier());
    EXPECT_THAT(error_of([&] { requests.back().wait(); }),
                HasSubstr("10 operations in flight, the limit that sidelaned --max-operations sets"));
    if (rank.number == 0) rank.meet();
    requests.front().wait();
    rank.meet();
  });
  // The ranks count as clients for a moment longer.
  EXPECT_TRUE(eventually([&] {
    std::string word;
    error_of([&] {
      Channel talker = dpu.admitted();
      talker.send(control::CreateNoteDirect(talker.builder(), 0, std::string(1100000, 'x').c_str()));
      word = last_word(talker);
    });
    return word.find("past the limit of 1048576") != std::string::npos;
  }));
}

TEST(Daemon, TextFromAClientStaysText) {
  const Dpu dpu;
  const Channel channel = dpu.introduce({}, 0, 1, "a\nsidelaned: forged\x1b[2J\xff", "{}%s");
  EXPECT_EQ(dpu.await_jobs(1)[0].program, "a\\x0asidelaned: forged\\x1b[2J\\xff");
  EXPECT_THAT(dpu.log(), HasSubstr("begins: a\\x0asidelaned: forged\\x1b[2J\\xff with 1 ranks, on {}%s"));
}

TEST(Daemon, StatusShowsWhatIsInFlightAndJobsStayApart) {
  const Dpu dpu;
  run_threads(dpu.job(4), [&](Rank& rank) {
    // Two jobs of two ranks, which make the same calls with the same sequence numbers.
    const int job = rank.number / 2;
    Context context = connect_in_pairs(rank);
    std::vector<int> values(100000, 1 + 10 * job);
    const bool is_late = rank.number % 2 != job;
    if (is_late) rank.meet();
    Request request = context.world().post(allreduce(in_place, values, Op::sum));
    EXPECT_TRUE(is_late || eventually([&] {
                  int waiting = 0;
                  dpu.status([&](const control::Status& status) {
                    for (const control::JobStatus* each : *status.jobs())
                      waiting += each->in_flight() == 1 && each->ranks() == 2 && each->workers() >= 2 &&
                                         each->memory() > 0
                                     ? 1
                                     : 0;
                  });
                  return waiting == 2;
                }));
    if (!is_late) rank.meet();
    request.wait();
    EXPECT_THAT(values, testing::Each(2 + 20 * job));
  });
  dpu.status([](const control::Status& status) { EXPECT_EQ(status.bytes(), 4 * 400000); });
}

TEST(KeyFile, OfFormat1Opens) {
  const TemporaryFile file;
  const auto load = [&](const std::string& text, mode_t mode = 0600) {
    std::ofstream(file.path) << text;
    chmod(file.path.c_str(), mode);
    return error_of([&] { EXPECT_EQ(Key::load(file.path).bytes()[31], std::byte{0x1f}); });
  };
  const std::string digits = "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f";
  EXPECT_EQ(load("sidelane-key 1\n" + digits + "\n"), "no error");
  EXPECT_EQ(load("\xEF\xBB\xBFsidelane-key 1\r\n\r\n " + digits), "no error");
  EXPECT_THAT(load("sidelane-key 2\n" + digits), HasSubstr("has format 2"));
  EXPECT_THAT(load("sidelane-key 1\n" + digits.substr(2)), HasSubstr("is damaged"));
  EXPECT_THAT(load(""), HasSubstr("is not a key"));
  EXPECT_THAT(load("sidelane-key 1\n" + digits, 0640), HasSubstr("run chmod 600"));
}

}  // namespace
}  // namespace sidelane::test
