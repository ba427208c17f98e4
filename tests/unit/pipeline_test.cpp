// Executors as on a DPU, whose ranks' memory takes a simulated millisecond for each transfer.
#include <gmock/gmock.h>

#include <numeric>

#include "api/native_call.hpp"
#include "api/team.hpp"
#include "base/hash.hpp"
#include "engine/executor/executor.hpp"
#include "remote/daemon/mailbox.hpp"
#include "support/delayed_memory.hpp"
#include "support/teams.hpp"

namespace sidelane::test {
namespace {

class PipelinedJob {
 public:
  class Engine final : core::Listener {
   public:
    Engine(PipelinedJob& job, int rank, int ranks, DelayedMemory::Options options, bool streams)
        : memory(options),
          transport_(core::Peer{rank}, job.mailboxes_, job.alarm_, streams ? job.empty_pool_ : job.pool,
                     std::nullopt),
          network_(core::Peer{rank}, core::Hosts(std::vector(ranks, 0)), transport_),
          team_(team_of(core::PeerSpan::strided(0, 1, ranks), rank, network_.hosts())),
          executor(network_, memory, *this, {.stalls = {}, .chunks = &job.pool}) {}
    virtual ~Engine() = default;

    core::Operation& post(const Call& call) { return start(call, team_.sequence().next()); }
    core::Operation& post(const Message& message) { return start(message, {core::scramble(message.tag), 0}); }

    DelayedMemory memory;
    bool is_stopped = false;

   private:
    core::Operation& start(const auto& call, core::SequenceNumber number) {
      core::Operation& operation = operations_.emplace_back();
      describe_native(call, team_, operation);
      operation.take(number);
      operation.in_flight = true;
      executor.start(operation);
      return operation;
    }
    void on_note(const core::Operation* /*about*/, const std::string& /*text*/) override {}

    daemon::InProcessTransport transport_;
    core::Network network_;
    core::Team team_;
    std::deque<core::Operation> operations_;

   public:
    core::Executor executor;
  };

  // If it `streams`, no chunk can be registered, so all data goes as frames.
  explicit PipelinedJob(int ranks, DelayedMemory::Options options = {}, bool streams = false) {
    for (int rank = 0; rank < ranks; ++rank) engines_.emplace_back(*this, rank, ranks, options, streams);
  }
  Engine& operator[](int rank) { return engines_[rank]; }

  // Returns the milliseconds until nothing moves.
  int run() {
    for (int milliseconds = 0;; ++milliseconds) {
      for (bool any = true; std::exchange(any, false);) {
        for (Engine& engine : engines_) any |= engine.executor.progress();
      }
      bool any = false;
      for (Engine& engine : engines_) any |= !engine.is_stopped && engine.memory.tick();
      if (!any) return milliseconds;
    }
  }

  core::ChunkPool pool;

 private:
  core::ChunkPool empty_pool_;
  core::Alarm alarm_;
  daemon::Mailboxes mailboxes_;
  std::deque<Engine> engines_;
};

bool has_succeeded(const core::Operation& operation) { return !operation.pending() && !operation.error; }

std::vector<int> counting(std::size_t bytes, int from) {
  std::vector<int> values(bytes / sizeof(int));
  std::iota(values.begin(), values.end(), from);
  return values;
}

bool are_equal(std::span<const int> a, std::span<const int> b) {
  return a.size() == b.size() && std::memcmp(a.data(), b.data(), a.size_bytes()) == 0;
}

TEST(Pipeline, AnAlltoallOf32MiBIsSixTimesAsFastAsWithOneChunkInFlight) {
  const std::array sent{counting(32 * core::MiB, 0), counting(32 * core::MiB, 1 << 28)};
  const std::size_t half = sent[0].size() / 2;
  const auto milliseconds_with = [&](std::size_t chunks) {
    PipelinedJob job(2, {.most_in_flight = chunks});
    std::array received{std::vector<int>(2 * half), std::vector<int>(2 * half)};
    const std::array operations{&job[0].post(alltoall(sent[0], received[0])),
                                &job[1].post(alltoall(sent[1], received[1]))};
    const int milliseconds = job.run();
    for (const int to : {0, 1}) {
      EXPECT_TRUE(has_succeeded(*operations.at(to)));
      for (const int from : {0, 1}) {
        EXPECT_TRUE(are_equal(std::span(received.at(to)).subspan(from * half, half),
                              std::span(sent.at(from)).subspan(to * half, half)));
      }
    }
    EXPECT_EQ(job.pool.in_use(), 0);
    RecordProperty(fmt::format("milliseconds_with_{}", chunks), milliseconds);
    return milliseconds;
  };
  EXPECT_GE(milliseconds_with(1), 6 * milliseconds_with(16));
}

TEST(Pipeline, ARanksOwnBlockLeavesThePathToItsMessages) {
  const std::vector<int> sent = counting(8 * core::MiB, 0);
  std::vector<int> received(sent.size());
  for (const auto& [ranks, transfers] : {std::pair{1, 8}, std::pair{2, 1}}) {
    PipelinedJob job(ranks);
    job[0].is_stopped = true;
    job[0].post(alltoall(sent, received));
    job.run();
    EXPECT_EQ(job[0].memory.transfers(), transfers);
  }
}

TEST(Pipeline, AReductionsOperandIsReadWhileItsMessageIs) {
  PipelinedJob job(2);
  const std::vector<int> ones(50000, 1);
  std::vector<int> sums(ones.size(), 2);
  std::vector<int> unused(ones.size());
  const core::Operation& root = job[0].post(reduce(in_place, sums, Op::sum, 0));
  job[1].post(reduce(ones, unused, Op::sum, 0));
  EXPECT_EQ(job.run(), 2);  // both reads, and then the write
  EXPECT_TRUE(has_succeeded(root));
  EXPECT_THAT(sums, testing::Each(3));
}

class StoppedRank : public testing::TestWithParam<bool> {};

TEST_P(StoppedRank, HoldsUpNoOtherCallAndTakesBoundedMemory) {
  for (const int stopped : {0, 1}) {
    PipelinedJob job(3, {}, GetParam());
    std::array large{counting(8 * core::MiB, 1), counting(8 * core::MiB, 2)};
    std::array small{counting(core::MiB, 3), counting(core::MiB, 4)};
    job[stopped].is_stopped = true;
    job[0].post(send_to(large[0], 1, 0));
    const core::Operation& held = job[1].post(receive_from(large[1], 0, 0));
    job.run();
    job[2].post(send_to(small[0], 1 - stopped, 1));
    const core::Operation& other = job[1 - stopped].post(receive_from(small[1], 2, 1));
    job.run();
    EXPECT_TRUE(held.pending() && has_succeeded(other) && are_equal(small[0], small[1]));
    EXPECT_LE(job.pool.in_use() * core::chunk_bytes + job[1].executor.unexpected_bytes(), 11 * core::MiB);
    EXPECT_LE(job[1].executor.unexpected_bytes(), 3 * core::MiB);

    job[stopped].is_stopped = false;
    job.run();
    EXPECT_TRUE(has_succeeded(held) && are_equal(large[0], large[1]));
    EXPECT_EQ(job.pool.in_use(), 0);
  }
}

TEST_P(StoppedRank, KeepsItsBufferUntilItsTransfersEndEvenIfTheCallIsCancelled) {
  PipelinedJob job(2, {}, GetParam());
  std::array values{counting(8 * core::MiB, 1), counting(8 * core::MiB, 2)};
  job[1].is_stopped = true;
  const core::Operation& sending = job[0].post(send_to(values[0], 1, 0));
  core::Operation& receiving = job[1].post(receive_from(values[1], 0, 0));
  job.run();
  job[1].executor.cancel(receiving);
  job.run();
  EXPECT_TRUE(!sending.pending() && sending.error && receiving.pending());
  job[1].is_stopped = false;
  job.run();
  EXPECT_TRUE(!receiving.pending() && receiving.error);
  EXPECT_EQ(job.pool.in_use() + job[1].executor.unexpected_bytes(), 0);
}

INSTANTIATE_TEST_SUITE_P(ByChunksOrFrames, StoppedRank, testing::Bool());

TEST(Pipeline, ASmallAlltoallSendsOneMessageBetweenEachTwoEngines) {
  const core::Hosts engines(std::vector{0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2});
  std::vector<int> in(engines.ranks() * 16);
  std::vector<int> out(in.size());
  std::map<std::pair<int, int>, int> messages;
  for (int rank = 0; rank < engines.ranks(); ++rank) {
    const core::Team team = team_of(core::PeerSpan::strided(0, 1, engines.ranks()), rank, engines);
    core::Operation operation;
    describe_native(alltoall(in, out), team, operation);
    const auto schedule = operation.team->plan(operation.shape);
    for (const core::Step& step : schedule->steps()) {
      if (step.action == core::Action::send && engines.of(step.peer) != engines.of(rank))
        ++messages[{engines.of(rank), engines.of(step.peer)}];
    }
  }
  EXPECT_THAT(messages, testing::AllOf(testing::SizeIs(6), testing::Each(testing::Pair(testing::_, 1))));
}

}  // namespace
}  // namespace sidelane::test
