#include "remote/client/joining.hpp"

#include <sys/prctl.h>

#include <cerrno>
#include <limits>
#include <numeric>

namespace sidelane::core {
namespace {

using namespace std::chrono_literals;

// For any one step. It is long, as it only ends the wait for an engine that hangs.
constexpr Clock::duration time_for_a_step = 60s;

std::uint64_t probe_value() {
  static const std::uint64_t value = random_number();
  return value;
}

// A word that the engine reads and writes back. It is never freed, since set-up may fail here before the
// engine has done so. Contexts that start at once get different ones.
std::uint64_t& next_probe() {
  static std::array<std::uint64_t, 64> probes = [] {
    std::array<std::uint64_t, 64> words{};
    words.fill(probe_value());
    return words;
  }();
  static std::atomic<std::size_t> taken;
  return probes[taken++ % probes.size()];
}

class Joiner {
 public:
  Joiner(const Configuration& settings, Channel& channel, BufferExporter& exporter)
      : settings_(settings), channel_(channel), exporter_(exporter) {}

  void introduce(const Bootstrap& bootstrap, std::size_t member, const Key::Bytes& secret) {
    member_ = member;
    ranks_ = bootstrap.size();
    std::vector<std::string> lines = settings_.shared;
    if (settings_.eager_limit)
      lines.push_back(fmt::format("SIDELANE_EAGER_LIMIT={}", *settings_.eager_limit));
    if (settings_.engine == Placement::node) lines.push_back("SIDELANE_INTERFACE=" + settings_.interface);
    MessageBuilder& builder = channel_.builder();
    const auto program = builder.CreateString(program_invocation_short_name);
    const auto host = builder.CreateString(host_name());
    const auto list = builder.CreateVectorOfStrings(lines);
    const auto proof = build_bytes(builder, secret);
    channel_.send(control::CreateJoin(builder, proof, bootstrap.rank(), bootstrap.size(), member, program,
                                      host, list, builder.CreateString(settings_.table),
                                      settings_.is_traced));
  }

  // Returns what the engine wants gathered, or nothing once it is ready.
  std::optional<std::vector<std::byte>> next() {
    for (;;) {
      const control::Message& message = channel_.await(Clock::now() + time_for_a_step, [&](Sleeper& sleeper) {
        if (exporter_.link() == nullptr) return;
        exporter_.link()->serve();
        sleeper.add(*exporter_.link(), true);
        sleeper.add({.limit = 1ms});  // not every provider signals a connection request
      });
      if (const auto* link = message.body_as_Link()) {
        open_window(*link);
      } else if (const auto* gather = message.body_as_Gather()) {
        return std::vector(bytes_of(gather->bytes()).begin(), bytes_of(gather->bytes()).end());
      } else {
        note(expect<control::Ready>(message));
        return std::nullopt;
      }
    }
  }

  Joined joined;

 private:
  void open_window(const control::Link& link) {
    LinkOffer own{};
    if (settings_.engine == Placement::dpu) {
      if (exporter_.link() != nullptr) reject("a control message came out of turn");
      const ProviderStartUp start_up;
      Discovery found = discover(with_one_interface(settings_, member_));
      own = LinkOffer::of(found);
      exporter_.open_link(found, {text_of(link.candidates()), link.stack()});
    } else if (link.denied()) {
      // Only now, since Yama keeps one such exception and the MPI library may have made a wider one.
      prctl(PR_SET_PTRACER, link.pid(), 0, 0, 0);
    } else {
      joined.process = channel_.take_file();
    }
    probe_exposure_.clear();
    if (!exporter_.expose(std::as_bytes(std::span(&next_probe(), 1)), RankEnd::readable | RankEnd::writable,
                          probe_exposure_))
      fail(SIDELANE_UNAVAILABLE, "cannot register memory for the DPU; raise ulimit -l");
    MessageBuilder& builder = channel_.builder();
    const auto candidates = builder.CreateString(own.candidates);
    const auto address = builder.CreateString(exporter_.link() != nullptr ? exporter_.link()->address() : "");
    channel_.send(control::CreateWindow(builder, candidates, own.stack, address, probe_exposure_.runs.data(),
                                        probe_value()));
  }

  void note(const control::Ready& ready) {
    const std::vector<int> labels = list_of(ready.host_of());
    if (std::ssize(labels) != ranks_) reject("the engine has another job in mind");
    joined.hosts = Hosts(labels);
    joined.transports = printable(text_of(ready.transports()));
    joined.is_over_tcp = ready.over_tcp();
    joined.has_our_long_double = ready.long_double_digits() == std::numeric_limits<long double>::digits;
  }

  const Configuration& settings_;
  Channel& channel_;
  BufferExporter& exporter_;
  std::size_t member_ = 0;
  int ranks_ = 0;
  ExportedBuffer probe_exposure_;
};

// The engine reads its clock between our ping and its answer, so each round trip bounds the difference from
// both sides. The tightest bounds leave out the delays of a busy machine.
Clock::duration estimate_clock_ahead(Channel& channel) {
  constexpr int most_trips = 256;
  constexpr Clock::duration close_enough = 20us;
  const Clock::time_point deadline = Clock::now() + 1s;
  Clock::duration least = Clock::duration::min();
  Clock::duration most = Clock::duration::max();
  for (int trip = 0; trip < most_trips; ++trip) {
    const Clock::time_point sent = Clock::now();
    channel.send(control::CreatePing(channel.builder()));
    const auto& pong = expect<control::Pong>(channel.await(sent + time_for_a_step));
    const Clock::time_point received = Clock::now();
    if (pong.clock_ns() < 0) reject("the engine's clock is negative");
    const Clock::time_point theirs{std::chrono::nanoseconds(pong.clock_ns())};
    least = std::max(least, theirs - received);
    most = std::min(most, theirs - sent);
    if (most <= least + close_enough || received > deadline) break;
  }
  return Clock::duration(std::midpoint(least.count(), most.count()));
}

}  // namespace

Joined join_engine(const Bootstrap& bootstrap, const HostMap& where, const Configuration& settings,
                   Channel& channel, BufferExporter& exporter) {
  Joiner joiner(settings, channel, exporter);
  joiner.joined.secret = bootstrap.gather(Key::nonce())[0];
  joiner.introduce(bootstrap, where.member, joiner.joined.secret);
  // In place of the size of what an engine wants gathered, once it is ready.
  constexpr std::int64_t is_ready = -1;
  constexpr std::int64_t has_other_long_double = -2;
  for (;;) {
    std::optional<std::vector<std::byte>> mine;
    const std::vector<std::int64_t> sizes = bootstrap.gather_or_fail_all([&]() -> std::int64_t {
      mine = joiner.next();
      if (mine) return std::ssize(*mine);
      if (settings.engine == Placement::dpu && settings.is_traced)
        joiner.joined.clock_ahead = estimate_clock_ahead(channel);
      return joiner.joined.has_our_long_double ? is_ready : has_other_long_double;
    });
    const auto [least, most] = std::minmax_element(sizes.begin(), sizes.end());
    if (*most <= is_ready) {
      joiner.joined.has_our_long_double = *least == is_ready;
      return std::move(joiner.joined);
    }
    if (*least != *most)
      fail(SIDELANE_UNAVAILABLE,
           "the ranks' engines are out of step; run one version of sidelaned everywhere");
    std::vector<std::byte> all(mine->size() * bootstrap.size());
    bootstrap.allgather(mine->data(), all.data(), mine->size());
    channel.send(control::CreateGathered(channel.builder(), build_bytes(channel.builder(), all)));
  }
}

}  // namespace sidelane::core
