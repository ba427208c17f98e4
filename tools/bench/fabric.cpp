// Raw one-sided writes between two ranks: the ceiling for any collective across that link.
#include <thread>

#include "bench/common/results.hpp"
#include "bench/measure.hpp"
#include "bench/tasks.hpp"
#include "engine/engine.hpp"
#include "transport/network.hpp"

namespace sidelane::bench {
namespace {

class Link final : core::TransportEvents {
 public:
  Link(core::Network& network, const core::Bootstrap& job, std::uint64_t bytes)
      : peer_(core::Peer{1 - job.rank()}), route_(network.route(peer_)), source_(bytes), target_(bytes) {
    job.run_or_fail_all([&] {
      if (!route_.writer->register_memory(source_, core::Writer::Role::source, source_registration_) ||
          !route_.writer->register_memory(target_, core::Writer::Role::target, target_registration_)) {
        core::fail(SIDELANE_UNAVAILABLE, "cannot register {} bytes; see ulimit -l", bytes);
      }
    });
    remote_ = job.gather(target_registration_.remote)[index(peer_)];
  }

  // Rank 0 writes a window, and rank 1 answers with one write. Returns the time, having checked the data.
  double round(std::uint64_t bytes, int window, std::uint64_t answer_bytes) {
    const bool asks = index(peer_) == 1;
    std::fill_n(source_.begin(), bytes, std::byte{++value_});
    PMPI_Barrier(MPI_COMM_WORLD);
    const double start = microseconds();
    if (!asks) await(signals_, window);
    for (int i = 0; i < (asks ? window : 1); ++i) {
      route_.writer->write({peer_,
                            std::span(source_).first(asks ? bytes : answer_bytes),
                            source_registration_.descriptor,
                            remote_,
                            {},
                            {}});
    }
    if (asks) await(signals_, 1);
    await(written_, asks ? window : 1);
    const double time = microseconds() - start;
    const auto is_new = [&](std::byte byte) { return byte == std::byte{value_}; };
    if (!std::all_of(target_.data(), target_.data() + (asks ? answer_bytes : bytes), is_new)) {
      core::fail(SIDELANE_INTERNAL, "a write of {} bytes was signalled before its data", bytes);
    }
    return time;
  }

  void close(core::Network& network) {
    closing_ = true;
    route_.transport->drain(*this, core::Clock::now() + core::closing_time);
    network.disconnect();
  }

 private:
  void await(int& events, int count) {
    while (events < count) {
      if (!route_.transport->poll(*this)) std::this_thread::yield();
    }
    events -= count;
  }

  void on_frame(core::Peer /*from*/, std::span<const std::byte> /*frame*/) override {}
  void on_signal(core::Token /*signal*/) override { ++signals_; }
  void on_written(core::Token /*cookie*/) override { ++written_; }
  void on_lost(core::Peer /*peer*/, const std::string& reason) override {
    if (!closing_) core::fail(SIDELANE_PEER_FAILED, "lost the other rank: {}", reason);
  }

  void on_cut_off(core::Peer peer, const std::string& reason) override { on_lost(peer, reason); }

  core::Peer peer_;
  const core::PeerRoute& route_;
  std::vector<std::byte> source_;
  std::vector<std::byte> target_;
  core::Registration source_registration_;
  core::Registration target_registration_;
  core::RemoteMemory remote_;
  std::uint8_t value_ = 0;
  int signals_ = 0;
  int written_ = 0;
  bool closing_ = false;
};

}  // namespace

void bench_fabric(const Options& options, const core::Bootstrap& job) {
  if (job.size() != 2) core::reject("bench fabric needs 2 ranks, and has {}", job.size());
  core::Settings settings = core::Settings::from_environment();
  settings.transport = core::TransportChoice::fabric;
  core::Network network(job, settings, core::HostMap(job), job.gather(core::random_number())[0]);
  Link link(network, job, options.sizes.back());
  std::optional<Results> results;
  if (job.rank() == 0) {
    results.emplace(options,
                    fmt::format("One-sided writes over {}: half a round trip, and one way with {} in flight",
                                network.description(), options.window),
                    std::vector<Column>{{"latency_us", 2, true}, {"MB/s", 1, true}}, options.sizes.size());
  }

  const auto median = [&](const auto& round) {
    round();
    const double first = slowest_median({round()});
    std::vector<double> times(
        options.iterations > 0 ? options.iterations : static_cast<int>(std::clamp(1e5 / first, 3.0, 1000.0)));
    std::generate(times.begin(), times.end(), round);
    return slowest_median(times);
  };
  for (const std::uint64_t bytes : options.sizes) {
    const double latency = median([&] { return link.round(bytes, 1, bytes); }) / 2;
    const double window_time = median([&] { return link.round(bytes, options.window, 8); });
    if (results)
      results->add(
          {"write", bytes, "fabric", {latency, static_cast<double>(bytes) * options.window / window_time}});
  }
  link.close(network);
  if (results) results->finish();
}

}  // namespace sidelane::bench
