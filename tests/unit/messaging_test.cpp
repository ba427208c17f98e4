// The message layer on its own, over queues in memory.
#include <deque>
#include <numeric>

#include "base/scratch_pool.hpp"
#include "messaging/message_layer.hpp"
#include "support/ranks.hpp"
#include "transport/shm/shm_transport.hpp"

namespace sidelane::test {
namespace {

using core::ContextId;
using core::Envelope;
using core::FrameKind;
using core::KiB;
using core::MiB;
using core::Peer;
using Bytes = std::vector<std::byte>;

// Frames for one rank, with room for only a few from each peer.
class Inbox final : public core::Transport {
 public:
  Inbox(Peer owner, std::deque<Inbox>& all) : owner_(owner), all_(all) {}

  Abilities abilities() override {
    return {.frame_bytes = 16 * KiB + sizeof(Envelope), .eager_limit = 64 * KiB};
  }
  std::byte* reserve(Peer peer, std::size_t bytes) override {
    reserved_.resize(bytes);
    return all_[index(peer)].frames.size() < 8 ? reserved_.data() : nullptr;
  }
  void commit(Peer peer, std::size_t /*bytes*/) override {
    all_[index(peer)].frames.emplace_back(owner_, reserved_);
  }
  bool poll(core::TransportEvents& events) override {
    const auto taken = std::exchange(frames, {});
    for (const auto& [from, frame] : taken) events.on_frame(from, frame);
    return !taken.empty();
  }
  void probe(Peer /*peer*/) override {}
  void disconnect() override {}
  Watch prepare_to_sleep(bool /*expecting*/) override { return {}; }

  std::vector<std::pair<Peer, Bytes>> frames;

 private:
  Peer owner_;
  std::deque<Inbox>& all_;
  Bytes reserved_;
};

// One message in a context of its own.
struct Transfer : core::Message, core::MessageContext {
  [[nodiscard]] bool is_done() const { return phase == Phase::done; }
  Bytes data;
};

class Endpoint final : core::MessageUser {
 public:
  // With `local`, rank 1 is on this host and reached by that.
  Endpoint(int rank, std::span<const Peer> peers, Inbox& remote, Inbox* local, std::uint64_t budget)
      : rank_(rank),
        peers_(peers),
        network_(Peer{rank}, hosts(local), remote, local),
        layer(network_, *this, budget) {}

  Transfer& send(int to, std::uint64_t id, std::size_t bytes) {
    Transfer& transfer = open(to, id, bytes);
    std::fill(transfer.data.begin(), transfer.data.end(), static_cast<std::byte>(id));
    layer.send(transfer);
    return transfer;
  }
  Transfer& receive(int from, std::uint64_t id, std::size_t bytes) {
    Transfer& transfer = open(from, id, bytes);
    layer.receive(transfer);
    return transfer;
  }

 private:
  core::Hosts hosts(const Inbox* local) const {
    std::vector<int> host_of(peers_.size());
    std::iota(host_of.begin(), host_of.end(), 0);
    if (local != nullptr) host_of[1] = 0;
    return core::Hosts(host_of);
  }
  Transfer& open(int peer, std::uint64_t id, std::size_t bytes) {
    Transfer& transfer = transfers_.emplace_back();
    transfer.data.resize(bytes);
    static_cast<core::Message&>(transfer) = {&transfer, Peer{peer}, 0, bytes};
    static_cast<core::MessageContext&>(transfer) = {ContextId{id}, {}, rank_, peers_, 1, &is_awaited_};
    layer.open(transfer);
    return transfer;
  }

  std::byte* address(core::Message& /*message*/) override { return nullptr; }
  void read(core::Message& send, std::uint64_t offset, std::span<std::byte> into) override {
    std::copy_n(&static_cast<Transfer&>(send).data.at(offset), into.size(), into.begin());
  }
  void write(core::Message& receive, std::uint64_t offset, std::span<const std::byte> data) override {
    std::copy(data.begin(), data.end(), &static_cast<Transfer&>(receive).data.at(offset));
  }
  void on_complete(core::Message& message) override { message.phase = core::Message::Phase::done; }
  void on_error(core::MessageContext& context, const Error& error) override { context.error = error; }
  core::Message* find_receive(core::MessageContext& context, const Envelope& /*envelope*/) override {
    return &static_cast<Transfer&>(context);
  }
  bool is_late(Peer /*from*/, const Envelope& /*envelope*/) override { return false; }
  void on_control(Peer /*from*/, std::span<const std::byte> /*frame*/) override {}
  void on_peer_lost(Peer /*peer*/, const Error& error, bool /*is_cut_off*/) override { loss = error.what(); }

  int rank_;
  std::span<const Peer> peers_;
  std::atomic<bool> is_awaited_ = false;
  std::deque<Transfer> transfers_;
  core::Network network_;

 public:
  core::MessageLayer layer;
  std::string loss;
};

class Messages : public testing::Test {
 protected:
  void start(int count, std::uint64_t budget = core::default_eager_budget, Inbox* second = nullptr) {
    for (int rank = 0; rank < count; ++rank) {
      peers.push_back(Peer{rank});
      inboxes.emplace_back(Peer{rank}, inboxes);
    }
    for (int rank = 0; rank < count; ++rank)
      ranks.emplace_back(rank, peers, inboxes[rank], rank == 0 ? second : nullptr, budget);
  }
  bool step() {
    int moved = 0;
    for (Endpoint& rank : ranks)
      moved += static_cast<int>(rank.layer.poll()) + static_cast<int>(rank.layer.progress());
    return moved > 0;
  }
  void settle() {
    while (step()) {
    }
  }
  // Gives rank 0 a frame of context 7, whose message has 16 bytes.
  void forge(Inbox& inbox, int sender, int claimed, FrameKind kind, std::uint64_t offset, std::size_t bytes) {
    Bytes frame(sizeof(Envelope) + bytes, std::byte{9});
    const Envelope envelope{kind, claimed, 0, ContextId{7}, {}, 16, offset};
    std::memcpy(frame.data(), &envelope, sizeof envelope);
    inbox.frames.emplace_back(Peer{sender}, frame);
    settle();
  }

  std::vector<Peer> peers;
  std::deque<Inbox> inboxes;
  Inbox local{Peer{0}, inboxes};
  std::deque<Endpoint> ranks;
};

TEST_F(Messages, ASenderPastItsBudgetWaitsWhileOtherMessagesGoOn) {
  start(2);
  std::vector<Transfer*> sends;
  for (std::uint64_t id = 1; id <= 200; ++id) sends.push_back(&ranks[1].send(0, id, 48000));
  settle();
  EXPECT_TRUE(sends[50]->is_done());
  EXPECT_FALSE(sends[100]->is_done());
  EXPECT_LT(ranks[0].layer.unexpected_bytes(), core::FlowControl::most_for_a_peer + 64 * KiB);

  for (std::uint64_t id = 200; id > 0; --id) {
    const Transfer& received = ranks[0].receive(1, id, 48000);
    settle();
    ASSERT_TRUE(received.is_done() && sends[id - 1]->is_done() && received.data == sends[id - 1]->data) << id;
  }
  EXPECT_EQ(ranks[0].layer.unexpected_bytes(), 0U);
  const Transfer& next = ranks[1].send(0, 201, 48000);
  settle();
  EXPECT_TRUE(next.is_done()) << "the credit has come back";
}

TEST_F(Messages, AllPeersTogetherStayWithinTheBudgetEvenWithEmptyMessages) {
  start(16, 256 * KiB);
  std::uint64_t id = 0;
  for (int round = 0; round < 200; ++round) {
    for (int rank = 1; rank < 16; ++rank) ranks[rank].send(0, ++id, round % 2 * 1000);
    settle();
  }
  const auto requests = 200 * 15 * core::FlowControl::cost(sizeof(core::RequestToSend));
  EXPECT_LT(ranks[0].layer.unexpected_bytes(), 256 * KiB + requests);
  const Transfer& empty = ranks[1].send(0, ++id, 0);
  settle();
  EXPECT_FALSE(empty.is_done());
  const Transfer& received = ranks[0].receive(1, id, 0);
  settle();
  EXPECT_TRUE(empty.is_done() && received.is_done() && !received.error);
}

TEST_F(Messages, ABusyPeerOfALargeJobIsGivenCredit) {
  start(128, 1 * MiB);
  std::vector<bool> is_eager;
  for (std::uint64_t id = 1; id <= 4; ++id) {
    const Transfer& sent = ranks[5].send(0, id, 30000);
    settle();
    is_eager.push_back(sent.is_done());
  }
  EXPECT_THAT(is_eager, testing::ElementsAre(false, false, true, false));
}

TEST_F(Messages, SmallOnesOvertakeALargeOneToTheSamePeer) {
  start(2);
  const Transfer& large = ranks[0].receive(1, 1, 32 * MiB);
  ranks[1].send(0, 1, 32 * MiB);
  while (large.received == 0) step();
  for (const std::uint64_t bytes : {std::uint64_t{8}, 100 * KiB}) {
    const std::uint64_t before = large.received;
    const Transfer& small = ranks[0].receive(1, bytes, bytes);
    ranks[1].send(0, bytes, bytes);
    while (!small.is_done()) ASSERT_TRUE(step());
    EXPECT_LT(large.received - before, 2 * core::slice_bytes) << bytes;
  }
}

TEST_F(Messages, AFrameCountsOnlyFromTheRankThatItNamesAndOnItsRoute) {
  start(3, core::default_eager_budget, &local);
  const Transfer& received = ranks[0].receive(1, 7, 16);
  forge(inboxes[0], 2, 1, FrameKind::eager, 0, 16);
  forge(inboxes[0], 1, 1, FrameKind::eager, 0, 16);
  forge(local, 0, 1, FrameKind::eager, 0, 16);
  forge(local, 1, 1000, FrameKind::eager, 0, 16);
  forge(local, 1000, 1, FrameKind::eager, 0, 16);
  EXPECT_FALSE(received.is_done());
  EXPECT_EQ(received.data, Bytes(16));
  forge(local, 1, 1, FrameKind::eager, 0, 16);
  EXPECT_TRUE(received.is_done() && !received.error);
}

struct BadFrame {
  FrameKind kind;
  std::uint64_t offset;
  std::size_t bytes;
};
class AfterHalfAMessage : public Messages, public testing::WithParamInterface<BadFrame> {};

TEST_P(AfterHalfAMessage, AnythingButTheRestIsAnError) {
  start(2);
  const Transfer& received = ranks[0].receive(1, 7, 16);
  forge(inboxes[0], 1, 1, FrameKind::eager, 0, 8);
  forge(inboxes[0], 1, 1, GetParam().kind, GetParam().offset, GetParam().bytes);
  ASSERT_TRUE(received.error);
  EXPECT_STREQ(received.error->what(), "rank 1 of the job sent a malformed frame");
  EXPECT_EQ(std::count(received.data.begin(), received.data.end(), std::byte{9}), 8);
}

INSTANTIATE_TEST_SUITE_P(Messages, AfterHalfAMessage,
                         testing::Values(BadFrame{FrameKind::eager, 0, 8}, BadFrame{FrameKind::eager, 12, 4},
                                         BadFrame{FrameKind::eager, 8, 9}, BadFrame{FrameKind::data, 8, 8},
                                         BadFrame{FrameKind::request_to_send, 8,
                                                  sizeof(core::RequestToSend)}));

TEST_F(Messages, APeerThatIgnoresItsCreditIsCutOff) {
  start(2, 64 * KiB);
  for (int i = 0; i < 1000; ++i) forge(inboxes[0], 1, 1, FrameKind::eager, 0, 16);
  EXPECT_THAT(ranks[0].loss, testing::HasSubstr("more than it has credit for"));
  EXPECT_LE(ranks[0].layer.unexpected_bytes(), 64 * KiB);
}

TEST_F(Messages, AnAbortTakesAwayWhatWasWaitingAndOnlyRecentOnesAreKept) {
  start(2);
  const Error error(SIDELANE_CANCELLED, "cancelled");
  const std::uint64_t count = 2 * core::RecentFailures::capacity;
  for (std::uint64_t id = 1; id <= count; ++id) {
    const Transfer& sent = ranks[1].send(0, id, id % 100 == 0 ? 100 * KiB : 8);
    ranks[1].layer.outbox().send_abort(sent.id, 1, error, Peer{0});
    settle();
    ASSERT_TRUE(sent.is_done()) << id;
  }
  EXPECT_EQ(ranks[0].layer.unexpected_bytes(), 0U);
  EXPECT_EQ(ranks[0].layer.find_failure(ContextId{1}), nullptr);
  EXPECT_STREQ(ranks[0].receive(1, count, 8).error.value().what(), "on rank 1: cancelled");
}

TEST(SharedBuffers, AreViewedOnlyWithinTheirBounds) {
  run_threads({1}, [](Rank& rank) {
    const core::HostMap where(rank.bootstrap());
    core::ShmTransport shm(
        std::make_shared<core::SharedFile>(rank.bootstrap(), where, core::ShmTransport::bytes_for(where)),
        where, 1, false);
    core::Reader& reader = *shm.abilities().reader;
    const core::SharedMemory buffer = shm.allocate(64 * KiB);
    buffer.mapping.data()[100] = std::byte{5};
    const core::RemoteMemory good = reader.describe(buffer.mapping.data() + 100);
    ASSERT_EQ(*reader.view(good, 64 * KiB - 100), std::byte{5});
    EXPECT_EQ(reader.view(good, 64 * KiB - 99), nullptr);
    EXPECT_EQ(reader.view(good.advanced(~std::uint64_t{100}), 1), nullptr);
    for (const std::uint64_t offset : {std::uint64_t{0}, buffer.offset + 4 * KiB, std::uint64_t{1} << 40}) {
      core::RemoteMemory outside = good;
      outside.key[0] = offset;
      EXPECT_EQ(reader.view(outside, 1), nullptr) << offset;
    }
  });
}

TEST(ScratchSpace, HoldsNothingOfTheHeapsPast) {
  constexpr std::size_t bytes = 20000;
  EXPECT_EQ(Bytes(bytes, std::byte{7}).back(), std::byte{7});
  const core::Scratch scratch = core::ScratchPool().take(bytes);
  EXPECT_THAT(Bytes(scratch.data(), scratch.data() + bytes), testing::Each(std::byte{0}));
}

}  // namespace
}  // namespace sidelane::test
