// A DPU's engine for one job of two ranks, in this process, whose ranks the fuzzer speaks for.
#pragma once

#include <sys/socket.h>

#include <barrier>

#include "remote/client/joining.hpp"
#include "remote/daemon/job.hpp"

namespace sidelane::test {

inline std::array<core::Channel, 2> connected_channels() {
  std::array<int, 2> ends{};
  socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data());
  std::array channels{core::Channel({ends[0], "socketpair"}), core::Channel({ends[1], "socketpair"})};
  for (core::Channel& channel : channels) channel.limit_messages(core::MiB);
  return channels;
}

class RunningJob {
 public:
  static constexpr int size = 2;
  static constexpr std::size_t exposed_bytes = core::MiB;

  struct Rank {
    std::optional<core::Channel> channel;
    core::Mapping memory{exposed_bytes};
    core::BufferExporter exporter;
    core::ExportedBuffer exposure;  // of all the memory
    std::set<std::uint32_t> open_slots;
  };

  // With `over_the_network`, the two workers talk through their endpoints.
  explicit RunningJob(bool over_the_network) {
    setenv("SIDELANE_TRANSPORT", over_the_network ? "fabric" : "auto", 1);
    std::vector<std::jthread> threads;
    std::vector<core::Channel> at_the_engine;
    for (int number = 0; number < size; ++number) {
      auto [mine, theirs] = connected_channels();
      ranks.at(number).channel = std::move(mine);
      at_the_engine.push_back(std::move(theirs));
      threads.emplace_back([this, number] { join(number); });
    }
    for (core::Channel& channel : at_the_engine) {
      channel.await(core::Clock::time_point::max());
      const std::vector first(channel.last_message().begin(), channel.last_message().end());
      daemon::Applicant applicant{std::move(channel), first, "the fuzzer"};
      job_.add(applicant);
    }
  }

  // Takes in the engine's messages until `done`, and throws if it drops a rank. `on_fetch` answers those.
  void serve_until(core::FunctionRef<bool()> done,
                   core::FunctionRef<void(Rank&, const control::Fetch&)> on_fetch) {
    for (core::Sleeper sleeper; !done(); sleeper.sleep(std::chrono::milliseconds(done() ? 0 : 1))) {
      for (Rank& rank : ranks) {
        rank.exporter.link()->serve();
        rank.channel->flush();
        while (const control::Message* message = rank.channel->receive()) {
          if (const auto error = core::error_of(message->body_as_Fault())) throw Error(*error);
          if (const auto* ended = message->body_as_Done()) rank.open_slots.erase(ended->slot());
          if (const auto* fetch = message->body_as_Fetch()) on_fetch(rank, *fetch);
          pongs += message->body_as_Pong() != nullptr ? 1 : 0;
        }
        sleeper.add(*rank.channel, true);
        sleeper.add(*rank.exporter.link(), true);
      }
    }
  }

 private:
  void join(int number) {
    const core::Bootstrap bootstrap(number, size, [&](const void* mine, void* all, std::size_t bytes) {
      board_.at(number) = mine;
      meeting_.arrive_and_wait();
      for (int from = 0; from < size; ++from)
        std::memcpy(static_cast<std::byte*>(all) + from * bytes, board_.at(from), bytes);
      meeting_.arrive_and_wait();
    });
    Rank& rank = ranks.at(number);
    core::Configuration settings = core::agree_on_settings(bootstrap);
    settings.engine = core::Placement::dpu;
    join_engine(bootstrap, core::HostMap(bootstrap), settings, *rank.channel, rank.exporter);
    rank.exporter.expose(rank.memory.span(), core::RankEnd::readable | core::RankEnd::writable,
                         rank.exposure);
    const std::vector peers{0, 1};
    rank.channel->send(control::CreateTeamDirect(rank.channel->builder(), 0, number, &peers));
  }

  const core::ProviderStartUp start_up_;
  const daemon::Service service_{
      core::Key::random(), false, false, "", size, {.memory_bytes = 16 * core::MiB}};
  daemon::JobCounters counters_;
  daemon::Job job_{service_, counters_};
  std::barrier<> meeting_{size};
  std::array<const void*, size> board_{};

 public:
  std::array<Rank, size> ranks;
  int pongs = 0;
};

}  // namespace sidelane::test
