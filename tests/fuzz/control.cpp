// Control messages, from the socket to a checked schedule, and into a running job's engine. Random bytes
// would never pass the verifier, so the input describes messages, and then damages them.
#include <sys/socket.h>

#include "fuzz/input.hpp"
#include "fuzz/running_job.hpp"
#include "remote/daemon/request.hpp"
#include "remote/protocol/admission.hpp"

namespace sidelane::test {
namespace {

using namespace core;

void send_team(Channel& channel, FuzzInput& input, int size) {
  std::vector<int> peers(size);
  for (int rank = 0; rank < size; ++rank) peers[rank] = rank;
  const int own = input.below(size);
  std::swap(peers[0], peers[own]);
  std::array<std::vector<int>, 2> neighbors;
  for (std::vector<int>& list : neighbors) {
    for (int count = input.below(5); count > 0; --count) list.push_back(input.below(size + 1) - 1);
  }
  channel.send(control::CreateTeamDirect(channel.builder(), 0, own, &peers, neighbors.data(), &neighbors[1],
                                         input.below(4) == 1));
}

Built<control::Buffer> any_buffer(MessageBuilder& builder, FuzzInput& input, int size) {
  const int count = std::array{size, 1, 0, input.below(5)}[input.below(4)];
  const std::uint64_t each = input.number();
  std::vector<std::uint64_t> sizes(input.below(3) == 1 ? count : 0);
  std::uint64_t bytes = sizes.empty() ? each * count : 0;
  for (std::uint64_t& block : sizes) bytes += block = input.number();
  if (input.below(4) == 1) bytes = input.number();
  const std::uint64_t first = input.below(2) == 0 ? bytes : input.number();
  std::vector runs{run_of(first, {input.number(), {static_cast<std::uint64_t>(input.below(3))}})};
  if (first != bytes) runs.push_back(run_of(bytes - first, {}));
  const std::vector<std::uint8_t> carried(bytes % 4096);
  const int way = input.below(3);
  return control::CreateBufferDirect(builder, control::CreateBlocksDirect(builder, count, each, &sizes),
                                     bytes, way == 1 ? &carried : nullptr, way == 2 ? &runs : nullptr);
}

void send_post(Channel& channel, FuzzInput& input, int size) {
  MessageBuilder& builder = channel.builder();
  const auto send = any_buffer(builder, input, size);
  const auto receive = any_buffer(builder, input, size);
  const std::array choices{input.byte(), input.byte(), input.byte(), input.byte(), input.byte()};
  channel.send(control::CreatePost(builder, 0, -1, 0, 0, 0, 0, choices[0], (choices[1] & 1) != 0, choices[2],
                                   choices[3], choices[4], (choices[1] & 2) != 0, false, send, receive));
}

void serve(Channel& channel, FuzzInput& input) {
  static const core::Hosts hosts(std::array{0, 0, 0, 3, 3, 5, 6, 6, 6});
  static const daemon::BufferTable shared{{1, std::make_shared<const Mapping>(4096)}};
  static RouteTables defaults;
  daemon::Request request;
  while (const control::Message* message = channel.receive()) {
    if (const auto* team = message->body_as_Team())
      request.team = daemon::read_team(*team, Peer{0}, hosts, defaults);
    if (message->body_as_Proof() != nullptr) Authenticator(channel).admit(channel, *message, Key({}));
    if (message->body_as_Post() == nullptr || !request.team) continue;
    daemon::read_post(*message->body_as_Post(), &shared, request);
    if (request.memory_to_plan() > 256 * KiB) return;
    const auto algorithms = algorithms_for(request.shape.collective);
    const TuningRule named{.collective = request.shape.collective,
                           .algorithm = algorithms[input.below(algorithms.size())]};
    const Topology& team = request.team->topology;
    request.schedule =
        PlanCache().get(request.shape, team, RouteTable({{named}}, {team.size(), team.hosts->count()}));
    request.check_schedule();
  }
}

// Nearly all of these are what a rank would send, so that operations run, and meet the odd one out.
class Script {
 public:
  Script(RunningJob& job, FuzzInput& input) : job_(job), input_(input) {}

  void run() {
    for (std::uint32_t slot = 0; slot < slots; ++slot) {
      post_on_both(slot);
      if (is_rare()) send_any(job_.ranks.at(input_.below(RunningJob::size)));
      if (input_.below(4) == 1) break;
    }
    for (int round = input_.below(24); round > 0 && !is_idle(); --round) ping();
    ping();
    for (RunningJob::Rank& rank : job_.ranks) {
      for (const std::uint32_t slot : rank.open_slots)
        rank.channel->send(control::CreateCancel(rank.channel->builder(), slot));
    }
    serve_until([&] { return is_idle(); });  // a hang here is a finding
  }
  // Whether the engine may have been left in a state that we do not know.
  bool has_damaged = false;

 private:
  static constexpr std::uint32_t slots = 4;

  bool is_rare() { return input_.byte() >= 250; }
  [[nodiscard]] bool is_idle() const {
    return has_damaged || (job_.ranks[0].open_slots.empty() && job_.ranks[1].open_slots.empty());
  }

  void serve_until(FunctionRef<bool()> done) {
    job_.serve_until(done, [&](RunningJob::Rank& rank, const control::Fetch& fetch) {
      const std::vector<std::uint8_t> data(fetch.bytes() + (is_rare() ? 1 : 0));
      rank.channel->send(control::CreateFetchedDirect(rank.channel->builder(), &data));
    });
  }
  void ping() {
    job_.pongs = 0;
    for (RunningJob::Rank& rank : job_.ranks)
      rank.channel->send(control::CreatePing(rank.channel->builder()));
    serve_until([&] { return job_.pongs >= RunningJob::size; });
  }

  Built<control::Buffer> buffer(RunningJob::Rank& rank, int count, std::uint64_t each) {
    MessageBuilder& builder = rank.channel->builder();
    if (is_rare()) return any_buffer(builder, input_, RunningJob::size);
    const std::uint64_t bytes = count * each;
    const int way = bytes == 0 ? 0 : input_.below(3);
    const std::vector<std::uint8_t> carried(way == 1 && bytes <= 64 * KiB ? bytes : 0);
    const RemoteMemory start = place_of(rank.exposure.runs[0]);
    std::vector<control::Run> runs;
    if (way == 2) runs = {run_of(bytes / 4, start), run_of(bytes - bytes / 4, start.advanced(input_.byte()))};
    return control::CreateBufferDirect(builder, control::CreateBlocks(builder, count, each), bytes, &carried,
                                       &runs);
  }

  void post_on_both(std::uint32_t slot) {
    static std::uint64_t number = 0;
    ++number;
    constexpr std::array kinds{Collective::alltoall, Collective::allgather, Collective::allreduce,
                               Collective::reduce_scatter_block, Collective::scan};
    const Collective collective = kinds.at(input_.below(kinds.size()));
    const std::uint64_t each = (std::uint64_t{4} << input_.below(17)) + 4 * input_.below(3);
    const Op op = input_.below(4) == 1 ? Op::avg : Op::sum;
    for (int own = 0; own < RunningJob::size; ++own) {
      RunningJob::Rank& rank = job_.ranks.at(own);
      if (input_.below(32) == 1) break;
      static RouteTables defaults;
      const auto team =
          TeamState::of(PeerSpan::strided(0, 1, RunningJob::size), own, Hosts(std::vector{0, 0}), defaults);
      const std::uint64_t bytes = each + (input_.below(32) == 1 ? 4 : 0);
      const auto send = buffer(rank, team->topology.blocks(collective, Direction::send, 0), bytes);
      const auto receive = buffer(rank, team->topology.blocks(collective, Direction::receive, 0), bytes);
      const std::int64_t after = slot > 0 && input_.below(4) == 1 ? std::int64_t{slot} - 1 : -1;
      rank.open_slots.insert(slot);
      rank.channel->send(control::CreatePost(
          rank.channel->builder(), slot, after, 0, 0, 0, number, static_cast<std::uint8_t>(collective), false,
          0, static_cast<std::uint8_t>(Type::float32), static_cast<std::uint8_t>(op), input_.below(4) == 1,
          false, send, receive, 0, op == Op::avg));
    }
  }

  void send_any(RunningJob::Rank& rank) {
    auto [here, there] = connected_channels();
    MessageBuilder& builder = here.builder();
    const auto slot = static_cast<std::uint32_t>(input_.below(slots + 2));
    switch (input_.below(9)) {
      case 0: return rank.channel->send(control::CreateCancel(rank.channel->builder(), slot));
      case 1: here.send(control::CreateHold(builder, slot)); break;
      case 2: here.send(control::CreateDropTeam(builder, slot)); break;
      case 3: here.send(control::CreateFetched(builder)); break;
      case 4: here.send(control::CreateAllocate(builder, input_.number())); break;
      case 5: here.send(control::CreateTraceQuery(builder)); break;
      case 6: here.send(control::CreatePost(builder, slot, input_.below(slots) - 1)); break;
      case 7: send_team(here, input_, RunningJob::size); break;
      default: send_post(here, input_, RunningJob::size);
    }
    has_damaged = true;
    std::vector<std::byte> frame(64 * KiB);
    frame.resize(recv(there.socket().get(), frame.data(), frame.size(), 0));
    input_.damage(
        std::span(frame).subspan(sizeof(Channel::Header)));  // with a wrong length it would only wait
    serve_until([&] { return rank.channel->backlog() == 0; });
    send(rank.channel->socket().get(), frame.data(), frame.size(), MSG_NOSIGNAL);
  }

  RunningJob& job_;
  FuzzInput& input_;
};

// The job goes on from input to input, until one ends it.
void run_on_a_job(FuzzInput& input) {
  static RunningJob* job = nullptr;  // never destroyed at exit, where libfabric may be gone
  static bool over_the_network = false;
  if (job == nullptr) job = new RunningJob(over_the_network = !over_the_network);
  try {
    Script script(*job, input);
    script.run();
    if (!script.has_damaged) return;
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the engine has dropped a rank, as it may
  }
  delete std::exchange(job, nullptr);
}

}  // namespace
}  // namespace sidelane::test

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace sidelane::test;
  FuzzInput input(data, size);
  if (input.below(4) == 0) {
    run_on_a_job(input);
    return 0;
  }
  auto [rank, engine] = connected_channels();
  engine.limit_messages(64 * KiB);
  const int ranks = 1 + input.below(9);
  send_team(rank, input, ranks);
  send_post(rank, input, ranks);

  std::vector<std::byte> stream(64 * KiB);
  stream.resize(recv(engine.socket().get(), stream.data(), stream.size(), 0));
  input.damage(stream);
  if (input.byte() == 255)
    stream.assign(reinterpret_cast<const std::byte*>(data), reinterpret_cast<const std::byte*>(data) + size);
  send(rank.socket().get(), stream.data(), stream.size(), 0);
  try {
    serve(engine, input);
  } catch (const sidelane::Error&) {  // NOLINT(bugprone-empty-catch): a refusal is the right answer
  }
  return 0;
}
