#include "remote/daemon/request.hpp"

#include <algorithm>

#include "algorithms/problem.hpp"
#include "engine/executor/execution.hpp"

namespace sidelane::daemon {
namespace {

constexpr std::uint64_t largest_buffer = std::uint64_t{1} << 44;  // so that no sum or product of sizes wraps

void require(bool condition, std::string_view what) {
  if (!condition) reject("a descriptor {}", what);
}

void read_blocks(const control::Blocks* blocks, int expected, bool may_be_empty, Partition& partition) {
  require(blocks != nullptr, "is incomplete");
  require(blocks->count() == expected || (may_be_empty && blocks->count() == 0),
          "has the wrong number of blocks");
  const std::vector<std::uint64_t> sizes = list_of(blocks->sizes());
  if (sizes.empty()) {
    require(blocks->each() <= largest_buffer / std::max(blocks->count(), 1), "is too large");
    return partition.assign(blocks->count(), blocks->count() > 0 ? blocks->each() : 0);
  }
  require(std::ssize(sizes) == blocks->count(), "has the wrong number of blocks");
  partition.clear();
  for (const std::uint64_t bytes : sizes) {
    require(bytes <= largest_buffer - partition.total(), "is too large");
    partition.append(bytes);
  }
}

RankBuffer read_buffer(const control::Buffer& described, const BufferTable* shared) {
  const std::span carried = bytes_of(described.carried());
  RankBuffer buffer{described.bytes(), {carried.begin(), carried.end()}};
  require(buffer.bytes <= largest_buffer, "is too large");
  std::uint64_t end = 0;
  for (const control::Run& run : list_of(described.runs())) {
    require(run.bytes() > 0 && run.bytes() <= buffer.bytes - end, "points outside its buffers");
    RankBuffer::Run& added = buffer.runs.emplace_back(RankBuffer::Run{end, run.bytes(), place_of(run)});
    end += run.bytes();
    if (shared == nullptr || added.place.key[0] == 0) continue;
    const auto found = shared->find(added.place.key[0]);
    require(found != shared->end() && run.bytes() <= found->second->size() &&
                run.address() <= found->second->size() - run.bytes(),
            "points outside its buffers");
    added.shared = found->second;
  }
  const bool is_relayed = end == 0 && carried.empty();
  require(is_relayed ||
              (std::max<std::uint64_t>(end, carried.size()) == buffer.bytes && (end == 0 || carried.empty())),
          "points outside its buffers");
  return buffer;
}

void read_reduction(const control::Post& post, Request& request) {
  require(post.type() < type_traits.size() && post.op() < op_count, "has an unknown reduction");
  request.type = static_cast<Type>(post.type());
  request.op = static_cast<Op>(post.op());
  require(find_kernel(request.type, request.op) != nullptr, "has an unknown reduction");
  request.shape.element = traits(request.type).packed;
  request.divides = request.op == Op::avg && post.divides();
  request.float_mode = static_cast<FloatMode>(post.float_mode());
}

void check_blocks(const Shape& shape, const Partition& blocks, Parts parts) {
  for (int block = 0; block < blocks.count(); ++block) {
    require(blocks.bytes(block) % shape.element == 0, "splits an element");
    require(traits(shape.collective).lists(parts) || blocks.bytes(block) == blocks.bytes(0),
            "has uneven blocks");
  }
}

}  // namespace

const RankBuffer::Run& RankBuffer::run_at(std::uint64_t offset) const {
  const auto starts_later = [](std::uint64_t position, const Run& run) { return position < run.start; };
  return *std::prev(std::upper_bound(runs.begin(), runs.end(), offset, starts_later));
}

std::uint64_t Request::memory_of_descriptor() const {
  const std::uint64_t blocks = shape.send.count() + shape.receive.count();
  return sizeof(Request) + sizeof(Execution) + sent.carried.size() + received.carried.size() +
         2 * blocks * sizeof(std::uint64_t) +
         (sent.runs.size() + received.runs.size()) * sizeof(RankBuffer::Run);
}

std::uint64_t Request::memory_to_plan() const {
  constexpr std::uint64_t per_segment = 1 * KiB;
  const std::uint64_t segments = (shape.send.total() + shape.receive.total()) / default_segment_bytes;
  return memory_of_descriptor() + segments * per_segment;
}

std::uint64_t Request::memory_to_run() const {
  return memory_of_descriptor() + schedule->scratch_bytes() + schedule->size() * sizeof(StepState);
}

// With the shape, under which a team's cache keeps it.
std::uint64_t Request::memory_of_schedule() const {
  const std::uint64_t lists = team->topology.size() + shape.send.count() + shape.receive.count();
  return 1 * KiB + 2 * sizeof(Step) * schedule->size() + lists * sizeof(std::uint64_t);
}

void Request::check_schedule() {
  const auto check = [&](Range range) {
    std::uint64_t size =
        range.space == Space::scratch ? schedule->scratch_bytes() : buffer(range.space).bytes;
    if (range.space == Space::receive && !block_steps.empty()) size = std::min(size, shape.receive.total());
    require(range.bytes == 0 || range.end() <= size, "points outside its buffers");
  };
  if (divides) check({Space::receive, 0, shape.receive.total()});
  for (const Step& step : schedule->steps()) {
    if (step.has_source()) check(step.source());
    if (step.has_target()) check(step.target());
    require(step.bytes % shape.element == 0, "splits an element");
    require(!step.has_target() || step.bytes == 0 || step.target_space != Space::send,
            "would write its send buffer");
    writes |= step.has_target() && step.bytes > 0 && step.target_space == Space::receive;
  }
}

std::shared_ptr<TeamState> read_team(const control::Team& team, Peer self, const Hosts& job,
                                     RouteTables& routes) {
  std::vector<Peer> listed;
  for (const int rank : list_of(team.peers())) {
    require(rank >= 0 && rank < job.ranks(), "names a rank outside its job");
    listed.push_back(Peer{rank});
  }
  std::vector<Peer> sorted = listed;
  std::sort(sorted.begin(), sorted.end());
  require(std::adjacent_find(sorted.begin(), sorted.end()) == sorted.end(), "names a rank twice");
  require(!listed.empty() || (team.first() >= 0 && team.stride() > 0 && team.size() > 0 &&
                              team.first() + std::int64_t{team.stride()} * (team.size() - 1) < job.ranks()),
          "names a rank outside its job");
  const PeerSpan peers =
      listed.empty() ? PeerSpan::strided(team.first(), team.stride(), team.size()) : listed;
  const auto size = static_cast<int>(peers.size());
  require(team.rank() >= 0 && team.rank() < size && peers[team.rank()] == self,
          "puts its rank outside its team");

  auto state = TeamState::of(peers, team.rank(), job, routes);
  if (team.sources() == nullptr) return state;
  const Neighbors& neighbors = state->topology.neighbors.emplace(
      Neighbors{list_of(team.sources()), list_of(team.destinations()), team.cartesian()});
  for (const auto* list : {&neighbors.sources, &neighbors.destinations}) {
    for (const int rank : *list)
      require(rank >= Neighbors::nobody && rank < size, "names a rank outside its team");
  }
  require(!neighbors.cartesian ||
              (neighbors.sources == neighbors.destinations && neighbors.sources.size() % 2 == 0),
          "has a broken grid");
  return state;
}

void read_post(const control::Post& post, const BufferTable* shared, Request& request) {
  require(post.collective() < call_count && post.send() != nullptr && post.receive() != nullptr,
          "is incomplete");
  const Topology& team = request.team->topology;
  Shape& shape = request.shape;
  shape = {static_cast<Collective>(post.collective()), post.in_place(), post.root()};
  const CollectiveTraits& kind = traits(shape.collective);
  require(shape.root >= 0 && shape.root < team.size(), "has a root outside its team");
  require(!kind.on_neighbors() || team.neighbors, "needs neighbours that its team lacks");
  require(!shape.in_place || (!kind.on_neighbors() && !kind.is_message() && kind.send != Parts::none &&
                              (!kind.rooted() || team.rank == shape.root)),
          "is in place where that has no meaning");
  shape.accepts_less = post.accepts_less() && kind.allows_spare_room();
  if (kind.reduces()) read_reduction(post, request);

  read_blocks(post.send()->blocks(), team.blocks(shape.collective, Direction::send, shape.root), false,
              shape.send);
  read_blocks(post.receive()->blocks(), team.blocks(shape.collective, Direction::receive, shape.root),
              shape.ignores_receive_buffer(team.rank), shape.receive);
  complete_shape(shape, team, "a descriptor's send side", "its receive side");
  check_blocks(shape, shape.send, kind.send);
  check_blocks(shape, shape.receive, kind.receive);

  request.take({post.series(), post.number()});
  request.may_wait_forever = post.may_wait_forever();
  request.timeout = std::chrono::nanoseconds(std::max<std::int64_t>(post.timeout_ns(), 0));
  request.sent = read_buffer(*post.send(), shared);
  request.received = read_buffer(*post.receive(), shared);
  require(shape.stream_bytes(Space::send) <= request.sent.bytes, "points outside its buffers");
  if (post.by_block() && kind.arrives_by_block()) request.block_steps.assign(shape.receive.count(), 1);
}

}  // namespace sidelane::daemon
