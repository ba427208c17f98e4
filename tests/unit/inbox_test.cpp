// A rank's inbox and its doorbell, and the transport that is made of them.
#include <deque>
#include <random>
#include <thread>

#include "support/ranks.hpp"
#include "transport/shm/shm_transport.hpp"

namespace sidelane::test {
namespace {

using Obstacle = core::InboxWriter::Obstacle;

// Frames whose every byte follows from their writer and their number.
struct NumberedFrames {
  static std::size_t length(std::size_t number) {
    return number % 16 == 3 ? 16 * core::KiB + 64 - number % 9 : 1 + number * 37 % 330;
  }
  static std::byte filling(std::size_t writer, std::size_t number) {
    return static_cast<std::byte>(writer * 11 + number);
  }

  void expect_next(std::size_t writer, std::span<const std::byte> frame) {
    const std::size_t number = read.at(writer)++;
    const std::vector expected(length(number), filling(writer, number));
    ASSERT_TRUE(frame.size() == expected.size() &&
                std::memcmp(frame.data(), expected.data(), frame.size()) == 0)
        << "frame " << number << " of writer " << writer;
  }

  std::vector<std::size_t> read;
};

// The inbox of rank 0, and all the others' ways into it.
struct InboxOfRank0 {
  explicit InboxOfRank0(std::size_t ranks)
      : memory(core::Inbox::bytes_for(ranks)),
        inbox(memory.span(), ranks, 0),
        written(ranks),
        frames{written} {
    for (std::size_t ring = 0; ring < inbox.rings(); ++ring) readers.emplace_back(inbox.ring(ring));
    for (std::size_t rank = 0; rank < ranks; ++rank) writers.emplace_back(inbox, rank);
  }

  bool begin(std::size_t writer) {
    const std::size_t bytes = NumberedFrames::length(written[writer]);
    std::byte* room = writers[writer].reserve(bytes);
    if (room != nullptr)
      std::memset(room, static_cast<int>(NumberedFrames::filling(writer, written[writer])), bytes);
    return room != nullptr;
  }
  void end(std::size_t writer) { writers[writer].commit(NumberedFrames::length(written[writer]++)); }
  bool read(std::size_t ring) {
    const core::RingReader::Record record = readers[ring].peek();
    if (!record) return false;
    frames.expect_next(record.writer, record.frame);
    readers[ring].pop(record);
    return true;
  }
  void read_all() {
    for (std::size_t ring = 0; ring < readers.size(); ++ring) {
      while (read(ring)) {
      }
    }
  }

  core::Mapping memory;
  core::Inbox inbox;
  std::vector<core::RingReader> readers;
  std::vector<core::InboxWriter> writers;
  std::vector<std::size_t> written;
  NumberedFrames frames;
};

TEST(Inboxes, GrowWithTheRanksOfAHost) {
  EXPECT_LT(core::Inbox::bytes_for(128), 65 * core::MiB);
  EXPECT_LT(core::Inbox::bytes_for(256), 130 * core::MiB);
}

TEST(Inboxes, KeepEachWritersFramesWholeAndInOrder) {
  for (const std::size_t ranks : {2, 9, 10, 40}) {
    InboxOfRank0 host(ranks);
    std::mt19937 random(ranks);
    std::vector<bool> is_in_frame(ranks);
    std::map<Obstacle, int> refusals;
    for (int i = 0; i < 60000 && !HasFailure(); ++i) {
      const std::size_t writer = 1 + random() % (ranks - 1);
      if (random() % 100 < (i / 10000 % 2 == 0 ? 10U : 60U)) {
        host.read(random() % host.readers.size());
      } else if (is_in_frame[writer]) {
        random() % 8 == 0 ? host.writers[writer].abandon() : host.end(writer);
        is_in_frame[writer] = false;
      } else {
        is_in_frame[writer] = host.begin(writer);
        ++refusals[host.writers[writer].obstacle()];
      }
    }
    host.read_all();
    EXPECT_EQ(host.frames.read, host.written);
    EXPECT_GT(refusals[Obstacle::full], 100) << ranks;
    EXPECT_EQ(refusals[Obstacle::locked] > 0, ranks > 9) << ranks;
  }
}

TEST(Inboxes, TakeOthersFramesWhileSevenWritersAreStoppedInOne) {
  constexpr std::size_t ranks = 40;
  constexpr std::size_t stopped = core::Inbox::most_rings - 1;
  InboxOfRank0 host(ranks);
  for (std::size_t writer = 1; writer < ranks; ++writer) {  // so that frames lie before the unfinished ones
    ASSERT_TRUE(host.begin(writer));
    host.end(writer);
  }
  for (std::size_t writer = 1; writer <= stopped; ++writer) ASSERT_TRUE(host.begin(writer));
  for (int round = 0; round < 50; ++round) {
    for (std::size_t writer = stopped + 1; writer < ranks; ++writer) {
      host.read_all();
      ASSERT_TRUE(host.begin(writer));
      host.end(writer);
    }
  }
  for (std::size_t writer = 1; writer <= stopped; ++writer) host.end(writer);
  host.read_all();
  EXPECT_EQ(host.frames.read, host.written);
}

// All use one mapping, so ThreadSanitizer checks the memory order.
TEST(Inboxes, TakeFramesFromManyThreads) {
  constexpr std::size_t ranks = 20;
  const std::vector<std::size_t> wanted(ranks, 300);
  InboxOfRank0 host(ranks);
  host.frames.read[0] = wanted[0];
  std::vector<std::jthread> threads;
  for (std::size_t writer = 1; writer < ranks; ++writer) {
    threads.emplace_back([&, writer] {
      while (host.written[writer] < wanted[writer])
        host.begin(writer) ? host.end(writer) : std::this_thread::yield();
    });
  }
  for (; host.frames.read != wanted; std::this_thread::yield()) host.read_all();
}

TEST(Rings, StayWithinTheirMemoryWhateverItHolds) {
  std::vector<std::uint64_t> words((core::Ring::header_bytes + 1024) / sizeof(std::uint64_t));
  const std::span memory = std::as_writable_bytes(std::span(words));
  const auto is_inside = [&](const std::byte* start, std::size_t bytes) {
    return start >= &memory[core::Ring::header_bytes] && start + bytes <= memory.data() + memory.size();
  };
  std::mt19937_64 random(5);
  core::RingReader reader(memory);
  const core::RingWriter writer(memory);
  int reserved = 0;
  int read = 0;
  for (int i = 0; i < 20000; ++i) {
    const std::array values{random(), random() % 2048, ~(random() % 2048), ~std::uint64_t{0}, random() << 32};
    words[random() % words.size()] = values[random() % values.size()];
    const std::size_t bytes = 1 + random() % 300;
    if (const std::byte* room = writer.reserve(bytes)) {
      ASSERT_TRUE(is_inside(room, bytes));
      std::ignore = writer.commit(1, bytes);
      ++reserved;
    }
    if (const core::RingReader::Record record = reader.peek()) {
      ASSERT_TRUE(is_inside(record.frame.data(), record.frame.size()));
      reader.pop(record);
      ++read;
    }
  }
  EXPECT_GT(std::min(reserved, read), 100);
}

bool has_rung(const core::Doorbell& doorbell) {
  pollfd readable{doorbell.descriptor(), POLLIN, 0};
  return poll(&readable, 1, 0) == 1;
}

// Unread datagrams count against their sender, whose socket has room for a few hundred.
TEST(Doorbells, RingHoweverManyOthersAreNotAnswered) {
  core::Doorbell own;
  const std::deque<core::Doorbell> others(200);
  for (const core::Doorbell& other : others) {
    ASSERT_FALSE(has_rung(other));
    for (int i = 0; i < 8; ++i) ASSERT_TRUE(own.ring(other.name()));
    ASSERT_TRUE(has_rung(other));
  }
  for (int i = 0; i < 1000; ++i) ASSERT_TRUE(own.ring(others[0].name())) << "a full queue wakes its owner";
}

// One rank's transport, which sends numbered frames and checks those that it gets.
class ShmRank final : core::TransportEvents {
 public:
  explicit ShmRank(Rank& rank)
      : where_(rank.bootstrap()),
        shm(std::make_shared<core::SharedFile>(rank.bootstrap(), where_,
                                               core::ShmTransport::bytes_for(where_)),
            where_, 1, false),
        written(rank.size),
        frames{written} {}

  bool send(int to) {
    const std::size_t bytes = NumberedFrames::length(written[to]);
    std::byte* room = shm.reserve(core::Peer{to}, bytes);
    if (room == nullptr) return false;
    std::memset(room, static_cast<int>(NumberedFrames::filling(where_.member, written[to]++)), bytes);
    shm.commit(core::Peer{to}, bytes);
    return true;
  }
  bool poll() { return shm.poll(*this); }

 private:
  void on_frame(core::Peer from, std::span<const std::byte> frame) override {
    frames.expect_next(index(from), frame);
  }
  void on_signal(core::Token /*signal*/) override {}
  void on_written(core::Token /*cookie*/) override {}
  void on_lost(core::Peer peer, const std::string& /*reason*/) override {
    read_when_lost = frames.read[index(peer)];
  }
  void on_cut_off(core::Peer /*peer*/, const std::string& /*reason*/) override {}

  core::HostMap where_;

 public:
  core::ShmTransport shm;
  std::vector<std::size_t> written;
  NumberedFrames frames;
  std::optional<std::size_t> read_when_lost;
};

// A rank sleeps whenever it has nothing to do, with no time limit but the transport's. A lost wake-up is a
// hang.
TEST(ShmTransports, WakeRanksThatWaitForFramesOrForRoom) {
  for (const int ranks : {2, 12}) {
    run_threads({ranks}, [](Rank& rank) {
      ShmRank own(rank);
      std::vector<std::size_t> wanted(rank.size, 12000 / rank.size / rank.size);
      wanted[rank.number] = 0;
      for (core::Sleeper sleeper; own.written != wanted || own.frames.read != wanted;) {
        bool any = own.poll();
        for (int to = 0; to < rank.size; ++to) {
          while (own.written[to] < wanted[to] && own.send(to)) any = true;
        }
        if (any) continue;
        sleeper.add(own.shm, true);
        sleeper.sleep(std::chrono::hours(1));
      }
    });
  }
}

// It leaves in the middle of a frame, in a ring that it shares with rank 1.
TEST(ShmTransports, ReportALossAfterThePeersLastFrame) {
  run_threads({12}, [](Rank& rank) {
    constexpr int leaver = 9;
    ShmRank own(rank);
    if (rank.number == leaver) {
      for (int i = 0; i < 20; ++i) ASSERT_TRUE(own.send(0));
      std::fill_n(own.shm.reserve(core::Peer{0}, 1000), 1000, std::byte{0x11});
      own.shm.disconnect();
    }
    rank.meet();
    for (int i = 0; rank.number == 1 && i < 3; ++i) ASSERT_TRUE(own.send(0));
    rank.meet();
    if (rank.number != 0) return;
    own.shm.probe(core::Peer{leaver});
    own.poll();
    EXPECT_EQ(own.read_when_lost, 20);
    EXPECT_EQ(own.frames.read[1], 3);
  });
}

}  // namespace
}  // namespace sidelane::test
