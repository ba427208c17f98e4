// Control messages, from the socket to a checked schedule. Random bytes would never pass the verifier, so the
// input describes a team and a descriptor, and then damages them.
#include <sys/socket.h>

#include "fuzz/input.hpp"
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
  daemon::Request request;
  while (const control::Message* message = channel.receive()) {
    if (const auto* team = message->body_as_Team()) request.team = daemon::read_team(*team, Peer{0}, hosts);
    if (message->body_as_Proof() != nullptr) Authenticator(channel).admit(channel, *message, Key({}));
    if (message->body_as_Post() == nullptr || !request.team) continue;
    daemon::read_post(*message->body_as_Post(), &shared, request);
    if (request.memory_to_plan() > 256 * KiB) return;
    const auto algorithms = algorithms_for(request.shape.collective);
    const Selection selection(
        {{.collective = request.shape.collective, .algorithm = algorithms[input.below(algorithms.size())]}});
    request.schedule = request.team->plans.get(request.shape, request.team->topology, selection);
    request.check_schedule();
  }
}

}  // namespace
}  // namespace sidelane::test

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace sidelane::test;
  FuzzInput input(data, size);
  std::array<int, 2> ends{};
  socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data());
  Channel rank(FileDescriptor(ends[0], "socketpair"));
  Channel engine(FileDescriptor(ends[1], "socketpair"));
  engine.limit_messages(64 * KiB);
  const int ranks = 1 + input.below(9);
  send_team(rank, input, ranks);
  send_post(rank, input, ranks);

  std::vector<std::byte> stream(64 * KiB);
  stream.resize(recv(ends[1], stream.data(), stream.size(), 0));
  input.damage(stream);
  if (input.byte() == 255)
    stream.assign(reinterpret_cast<const std::byte*>(data), reinterpret_cast<const std::byte*>(data) + size);
  send(ends[0], stream.data(), stream.size(), 0);
  try {
    serve(engine, input);
  } catch (const sidelane::Error&) {  // NOLINT(bugprone-empty-catch): a refusal is the right answer
  }
  return 0;
}
