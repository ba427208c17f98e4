// A DPU's engine, in this process and on loopback, against clients that misbehave. Each test ends by running
// a job, since a fault must cost only its own connection.
#include <sys/stat.h>

#include <fstream>

#include "api/native_call.hpp"
#include "remote/client/joining.hpp"
#include "remote/daemon/server.hpp"
#include "support/ranks.hpp"

namespace sidelane::test {
namespace {

using namespace std::chrono_literals;
using core::Channel;
using core::Clock;
using core::Key;
using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;

class TemporaryFile {
 public:
  TemporaryFile() = default;
  TemporaryFile(const TemporaryFile&) = delete;
  ~TemporaryFile() { std::filesystem::remove(path); }
  std::filesystem::path path = testing::TempDir() + fmt::format("sidelane-{:x}", core::random_number());
};

class Dpu {
 public:
  explicit Dpu(daemon::Limits limits = {}, std::size_t workers = 2)
      : service_{Key::random(), false, false, "", workers, limits} {
    service_.key.save(key_file_.path);
    core::FileDescriptor listener = listen_on(core::HostAndPort{"127.0.0.1", 0}.resolve()[0]);
    address = core::SocketAddress::of(listener);
    thread_ = std::thread([this, socket = std::move(listener)]() mutable {
      daemon::Server(service_, std::move(socket)).run(stop_.descriptor());
    });
  }
  ~Dpu() {
    stop_.ring();
    thread_.join();
  }

  [[nodiscard]] const Key& key() const { return service_.key; }
  [[nodiscard]] Job job(int ranks) const {
    return {ranks,
            1,
            {{"SIDELANE_ENGINE", "dpu"},
             {"SIDELANE_STRICT", "1"},
             {"SIDELANE_DPU", address.text()},
             {"SIDELANE_KEY_FILE", key_file_.path}}};
  }
  [[nodiscard]] Channel connect() const {
    core::Connecting connecting(address);
    EXPECT_EQ(connecting.result(10s), 0);
    return Channel(std::move(connecting.socket()));
  }
  [[nodiscard]] Channel admitted() const { return core::reach_engine({&address, 1}, key(), 0s); }
  void status(const std::function<void(const control::Status&)>& look) const {
    Channel channel = admitted();
    channel.send(control::CreateStatusQuery(channel.builder()));
    look(core::expect<control::Status>(channel.await(Clock::now() + 30s)));
  }
  void expect_serving() const {
    run_job(job(2), [](Rank& /*rank*/, Context& context) {
      std::vector<int> values(20000, 1);
      context.world().post(allreduce(in_place, values, Op::sum)).wait();
      EXPECT_THAT(values, testing::Each(2));
    });
    EXPECT_TRUE(eventually([&] {
      bool is_idle = false;
      status([&](const control::Status& status) {
        is_idle = status.jobs()->size() == 0 && status.completed() >= 2;
      });
      return is_idle;
    }));
  }

  core::SocketAddress address;

 private:
  const core::ProviderStartUp start_up_;
  daemon::Service service_;
  TemporaryFile key_file_;
  core::Alarm stop_;
  std::thread thread_;
};

void send_raw(const Channel& channel, std::span<const std::byte> bytes) {
  ASSERT_EQ(send(channel.socket().get(), bytes.data(), bytes.size(), MSG_NOSIGNAL), std::ssize(bytes));
}

// The fault with which the engine ends the connection.
std::string last_word(Channel& channel) {
  return error_of([&] {
    for (;;) {
      if (const auto error = core::error_of(channel.await(Clock::now() + 30s).body_as_Fault()))
        throw Error(*error);
    }
  });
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
              HasSubstr("version 7 of the control protocol, and this side version 3"));
  EXPECT_THAT(answer_to(Channel::Header{.bytes = 1U << 30}),
              HasSubstr("1073741824 bytes is past the limit of 1024"));
  EXPECT_THAT(answer_to(std::pair(Channel::Header{.bytes = 8}, ~std::uint64_t{0})), HasSubstr("malformed"));
  Channel early = dpu.connect();
  early.send(control::CreateStatusQuery(early.builder()));
  EXPECT_THAT(last_word(early), HasSubstr("out of turn"));
  dpu.expect_serving();
}

TEST(Daemon, IdleConnectionsLockNobodyOut) {
  const Dpu dpu({.clients = 3});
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

// A rank that writes its own descriptors.
struct Forger {
  Forger(const Dpu& dpu, Rank& rank) : channel(dpu.admitted()) {
    const core::Bootstrap bootstrap = rank.bootstrap();
    core::Configuration settings = core::agree_on_settings(bootstrap);
    settings.engine = core::Placement::dpu;
    join_engine(bootstrap, core::HostMap(bootstrap), settings, channel, exporter);
    const std::vector peers{0};
    channel.send(control::CreateTeamDirect(channel.builder(), 0, 0, &peers));
  }

  // Returns the engine's verdict on an all-to-all of `bytes` between these runs.
  std::string copy(std::uint64_t bytes, const control::Run& from, const control::Run& to) {
    core::MessageBuilder& builder = channel.builder();
    const auto buffer = [&](const control::Run& run) {
      const std::vector runs{run};
      return control::CreateBufferDirect(builder, control::CreateBlocks(builder, 1, bytes), run.bytes(),
                                         nullptr, &runs);
    };
    channel.send(control::CreatePost(builder, 0, -1, 0, 0, 0, 0, SIDELANE_ALLTOALL, false, 0, 0, 0, false,
                                     false, buffer(from), buffer(to)));
    return error_of([&] {
      const auto& done =
          core::expect<control::Done>(channel.await(Clock::now() + 30s, [&](core::Sleeper& sleeper) {
            exporter.link()->serve();
            sleeper.add({.limit = 1ms});
          }));
      if (const auto error = core::error_of(done.fault())) throw Error(*error);
    });
  }
  control::Run expose(std::span<int> memory, std::uint64_t access) {
    EXPECT_TRUE(exporter.expose(std::as_bytes(memory), access, exposure));
    return exposure.runs.back();
  }

  Channel channel;
  core::BufferExporter exporter;
  core::ExportedBuffer exposure;
};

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
    const core::Team team(core::Sequence(), core::PeerSpan::strided(0, 1, 2), 0,
                          core::Hosts(std::array{0, 1}));
    core::Operation operation;
    describe_native(call, team, operation);
    operation.schedule = operation.team->plans.get(operation.shape, team.topology(), core::Selection());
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
  const Dpu dpu(
      {.clients = 2, .message_bytes = 64 * core::KiB, .operations = 10, .memory_bytes = 1 * core::MiB});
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
      talker.send(control::CreateNoteDirect(talker.builder(), 0, std::string(70000, 'x').c_str()));
      word = last_word(talker);
    });
    return word.find("past the limit of 65536") != std::string::npos;
  }));
}

TEST(Daemon, TextFromAClientStaysText) {
  testing::internal::CaptureStderr();
  {
    const Dpu dpu;
    Channel channel = dpu.admitted();
    channel.send(
        control::CreateJoinDirect(channel.builder(), 1, 0, 1, 0, "a\nsidelaned: forged\x1b[2J\xff", "{}%s"));
    channel.await(Clock::now() + 30s);
    dpu.status([](const control::Status& status) {
      EXPECT_EQ(status.jobs()->Get(0)->program()->str(), "a\\x0asidelaned: forged\\x1b[2J\\xff");
    });
  }
  EXPECT_THAT(testing::internal::GetCapturedStderr(),
              HasSubstr("begins: a\\x0asidelaned: forged\\x1b[2J\\xff with 1 ranks, on {}%s"));
}

TEST(Daemon, StatusShowsWhatIsInFlightAndJobsStayApart) {
  const Dpu dpu({}, 3);
  run_threads(dpu.job(4), [&](Rank& rank) {
    // Two jobs of two ranks, which make the same calls with the same sequence numbers.
    const int job = rank.number / 2;
    Context context(rank.number % 2, 2, [&](std::span<const std::byte> mine, std::span<std::byte> all) {
      std::vector<std::byte> both(2 * all.size());
      rank.allgather(mine, both);
      std::copy_n(both.begin() + job * std::ssize(all), all.size(), all.begin());
    });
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
