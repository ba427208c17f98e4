#include "engine/shm_collectives/hierarchical_backend.hpp"

#include "base/error.hpp"
#include "engine/shm_collectives/contiguous_operands.hpp"

namespace sidelane::core {
namespace {

// Beyond these, a leader's copies and its one link cost more than the messages that are saved.
constexpr std::uint64_t largest_vector = 32 * KiB;
constexpr std::uint64_t largest_combined_block = 2 * KiB;
constexpr std::uint64_t most_at_a_leader = 4 * MiB;
// Setting up waits for all ranks, which a program may not expect of a rooted call.
constexpr int rooted_calls_before_set_up = 8;

enum Series : std::uint64_t { agreement_series, leaders_series };

}  // namespace

bool HierarchicalBackend::is_small(const Shape& shape) const {
  const CollectiveTraits& kind = traits(shape.collective);
  const std::uint64_t bytes = shape.agreed_bytes();
  const auto ranks = static_cast<std::uint64_t>(hosts_.ranks());
  if (kind.pattern > Pattern::reduce_scatter) return false;
  if (kind.pattern == Pattern::reduce_scatter) return shape.send.total() <= largest_vector;
  if (kind.send < Parts::per_rank && kind.receive < Parts::per_rank) return bytes <= largest_vector;
  const std::uint64_t copies = kind.pattern == Pattern::alltoall ? ranks / hosts_.count() : 1;
  return kind.has_agreed_size() && bytes <= largest_combined_block &&
         bytes * ranks * copies <= most_at_a_leader;
}

bool HierarchicalBackend::takes(const Descriptor& call, const WaitPolicy& policy) {
  if (state_ == State::without_memory || !is_small(call.shape) || selection_.is_overridden(call.shape))
    return false;
  if (state_ == State::not_set_up) {
    if (traits(call.shape.collective).rooted() && ++calls_before_set_up_ < rooted_calls_before_set_up)
      return false;
    set_up(call, policy);
  }
  return state_ == State::ready;
}

// Hosts run out of memory one by one, so the ranks agree that none has.
void HierarchicalBackend::set_up(const Descriptor& call, const WaitPolicy& policy) {
  const Sequence team(call.sequence.series);
  state_ = State::without_memory;
  host_ = HostCollectives::attach(resources_, *call.team, team.series());
  std::uint8_t has_memory = host_ && host_->has_large_chunks() ? 1 : 0;
  Operation agreement;
  agreement.team = call.team;
  agreement.function = call.function;
  agreement.timeout = call.timeout;
  agreement.take({team.derive(agreement_series).series(), call.sequence.number});
  agreement.shape = {.collective = Collective::allreduce, .in_place = true};
  agreement.shape.send.assign(1, 1);
  agreement.shape.receive.assign(1, 1);
  agreement.type = Type::uint8;
  agreement.op = Op::min;
  agreement.receive.append(address_of(&has_memory), 1);
  executor_.run(agreement, policy);
  if (has_memory == 0) return host_.reset();

  state_ = State::ready;
  own_host_ = hosts_.of(call.rank());
  if (!leads()) return;
  std::vector<Peer> leaders(hosts_.count());
  for (int host = 0; host < hosts_.count(); ++host)
    leaders[host] = (*call.team->peers)[hosts_.members(host)[0]];
  between_.team = TeamState::of(leaders, own_host_, engine_.hosts());
  between_.team->rename(fmt::format("the first ranks of the hosts of {}", call.team->name()));
  leaders_series_ = team.derive(leaders_series).series();
}

void HierarchicalBackend::run(Operation& call, const WaitPolicy& policy) {
  call_ = &call;
  policy_ = &policy;
  has_run_between_hosts_ = false;
  try {
    host_->run(call, policy, [&] {
      switch (traits(call.shape.collective).pattern) {
        case Pattern::bcast: return broadcast();
        case Pattern::allgather: return allgather();
        case Pattern::gather: return gather();
        case Pattern::scatter: return scatter();
        case Pattern::alltoall: return alltoall();
        default: return reduce();
      }
    });
  } catch (const std::exception&) {
    if (leads() && !has_run_between_hosts_) {
      describe_between_hosts(Collective::barrier, {}, {});
      executor_.refuse(between_, current_error());
    }
    throw;
  }
}

std::optional<int> HierarchicalBackend::local_root() const {
  return local_ranks().position(call_->shape.root);
}

void HierarchicalBackend::for_each_by_host(const Partition& blocks, const auto& visit) const {
  std::uint64_t offset = 0;
  for (int host = 0; host < hosts_.count(); ++host) {
    for (const int rank : hosts_.members(host))
      visit(rank, std::exchange(offset, offset + blocks.bytes(rank)));
  }
}

void HierarchicalBackend::sizes_by_host(const Partition& blocks, Partition& sizes) const {
  sizes.clear();
  for (int host = 0; host < hosts_.count(); ++host) {
    std::uint64_t bytes = 0;
    for (const int rank : hosts_.members(host)) bytes += blocks.bytes(rank);
    sizes.append(bytes);
  }
}

// Each buffer starts as one block, or as none if it has no data pointer.
void HierarchicalBackend::describe_between_hosts(Collective collective, std::span<const std::byte> send,
                                                 std::span<std::byte> receive) {
  between_.describe(collective);
  between_.take({leaders_series_, call_->sequence.number});
  between_.function = call_->function;
  between_.timeout = call_->timeout;
  between_.type = call_->type;
  between_.op = call_->op;
  between_.shape.element = call_->shape.element;
  between_.shape.root = traits(collective).rooted() ? hosts_.of(call_->shape.root) : 0;
  const Topology& leaders = between_.team->topology;
  if (leaders.blocks(collective, Direction::send, between_.shape.root) > 0) {
    between_.shape.send.assign(1, send.size());
    between_.send.append(address_of(send.data()), send.size());
  }
  if (leaders.blocks(collective, Direction::receive, between_.shape.root) > 0) {
    between_.shape.receive.assign(1, receive.size());
    between_.receive.append(address_of(receive.data()), receive.size());
  }
}

void HierarchicalBackend::run_between_hosts() {
  has_run_between_hosts_ = true;
  host_->channel().set_between_hosts(true);
  try {
    executor_.run(between_, *policy_);
  } catch (const Error& error) {
    if (error.status() != SIDELANE_MISMATCH) throw;
    fail(error.status(), "between hosts, where a rank's number is its host's: {}", error.what());
  }
  host_->channel().set_between_hosts(false);
}

// A phase in which one rank of this host gives its data to another.
void HierarchicalBackend::transfer(std::byte* data, std::uint64_t bytes, int from, int to) {
  local_sizes_.assign(1, bytes);
  HostCollectives::Exchange what{.is_regular = true, .to_one_rank = true};
  if (from != to && host_->rank() == from) what.send = {data, &local_sizes_, host_->only(to)};
  if (from != to && host_->rank() == to) what.receive = {data, &local_sizes_, host_->only(from)};
  host_->exchange(what);
  host_->channel().next_phase();
}

void HierarchicalBackend::gather_to_leader(PackedBuffer own, std::byte* all, const Partition& blocks,
                                           bool is_regular) {
  local_sizes_.clear();
  for (const int rank : leads() ? local_ranks() : local_ranks().subspan(host_->rank(), 1))
    local_sizes_.append(blocks.bytes(rank));
  if (leads()) own.read(0, local_sizes_.bytes(0), all);
  host_->gather(leads() ? all : own, local_sizes_, 0, is_regular);
  host_->channel().next_phase();
}

void HierarchicalBackend::scatter_from_leader(std::byte* all, PackedBuffer own, std::uint64_t block) {
  local_sizes_.assign(leads() ? host_->size() : 1, block);
  host_->scatter(leads() ? all : own, local_sizes_, 0, true);
  if (leads()) own.write(0, block, all);
}

void HierarchicalBackend::broadcast() {
  const PackedBuffer buffer(call_->receive);
  const std::uint64_t bytes = call_->shape.receive.total();
  const std::optional<int> root = local_root();
  if (root) host_->broadcast(buffer, bytes, *root);
  if (leads()) {
    describe_between_hosts(Collective::bcast, {}, {});
    between_.shape.receive.assign(1, bytes);
    between_.receive = call_->receive;
    run_between_hosts();
  }
  if (!root) host_->broadcast(buffer, bytes, 0);
}

// Also the barrier, which is a reduction of nothing.
void HierarchicalBackend::reduce() {
  const Shape& shape = call_->shape;
  const Pattern pattern = traits(shape.collective).pattern;
  const std::uint64_t bytes = shape.send.total();
  const ContiguousOperands operands(*call_);
  const ThreadScratch scratch(2 * bytes);
  std::byte* host_sum = scratch.data();
  const bool has_whole_result =
      pattern == Pattern::allreduce || (pattern == Pattern::reduce && shape.root == call_->rank());
  std::byte* sum = has_whole_result ? operands.output : host_sum + bytes;

  host_->reduce(operands.input, host_sum, bytes, 0);
  host_->channel().next_phase();
  if (leads()) {
    describe_between_hosts(pattern == Pattern::reduce_scatter ? Collective::allreduce : shape.collective,
                           {host_sum, bytes}, {sum, bytes});
    run_between_hosts();
  }
  if (pattern != Pattern::reduce) {
    host_->broadcast(sum, bytes, 0);
  } else if (const std::optional<int> root = local_root()) {
    transfer(sum, bytes, 0, *root);
  }
  if (pattern == Pattern::reduce_scatter)
    PackedBuffer(sum).read(shape.send.offset(call_->rank()), shape.receive.total(), operands.output);
  operands.store_result();
}

void HierarchicalBackend::allgather() {
  const Shape& shape = call_->shape;
  const Partition& blocks = shape.receive;
  const PackedBuffer receive(call_->receive);
  const ThreadScratch scratch(2 * blocks.total());
  std::byte* all = scratch.data();
  std::byte* of_host = all + blocks.total();
  gather_to_leader(shape.in_place ? receive.from(blocks.offset(call_->rank())) : PackedBuffer(call_->send),
                   of_host, blocks, shape.collective == Collective::allgather);
  if (leads()) {
    describe_between_hosts(Collective::allgatherv, {of_host, local_sizes_.total()}, {all, blocks.total()});
    sizes_by_host(blocks, between_.shape.receive);
    run_between_hosts();
  }
  host_->broadcast(all, blocks.total(), 0);
  for_each_by_host(blocks, [&](int rank, std::uint64_t offset) {
    if (rank != call_->rank() || !shape.in_place)
      receive.write(blocks.offset(rank), blocks.bytes(rank), all + offset);
  });
}

void HierarchicalBackend::gather() {
  const Shape& shape = call_->shape;
  const std::uint64_t block = shape.agreed_bytes();
  all_sizes_.assign(hosts_.ranks(), block);
  const PackedBuffer receive(call_->receive);
  const ThreadScratch scratch(2 * all_sizes_.total());
  std::byte* all = scratch.data();
  std::byte* of_host = all + all_sizes_.total();
  gather_to_leader(shape.in_place ? receive.from(shape.root * block) : PackedBuffer(call_->send), of_host,
                   all_sizes_, true);
  const std::optional<int> root = local_root();
  if (leads()) {
    describe_between_hosts(Collective::gatherv, {of_host, local_sizes_.total()}, {all, all_sizes_.total()});
    if (root) sizes_by_host(all_sizes_, between_.shape.receive);
    run_between_hosts();
  }
  if (root) transfer(all, all_sizes_.total(), 0, *root);
  if (shape.root != call_->rank()) return;
  for_each_by_host(all_sizes_,
                   [&](int rank, std::uint64_t offset) { receive.write(rank * block, block, all + offset); });
}

void HierarchicalBackend::scatter() {
  const Shape& shape = call_->shape;
  const std::uint64_t block = shape.agreed_bytes();
  all_sizes_.assign(hosts_.ranks(), block);
  const ThreadScratch scratch(2 * all_sizes_.total() + block);
  std::byte* all = scratch.data();
  std::byte* of_host = all + all_sizes_.total();
  std::byte* unused = of_host + all_sizes_.total();
  if (shape.root == call_->rank()) {
    const PackedBuffer send(call_->send);
    for_each_by_host(all_sizes_,
                     [&](int rank, std::uint64_t offset) { send.read(rank * block, block, all + offset); });
  }
  const std::optional<int> root = local_root();
  if (root) transfer(all, all_sizes_.total(), *root, 0);
  if (leads()) {
    describe_between_hosts(Collective::scatterv, {all, all_sizes_.total()}, {of_host, host_->size() * block});
    if (root) sizes_by_host(all_sizes_, between_.shape.send);
    run_between_hosts();
  }
  scatter_from_leader(of_host, shape.in_place ? unused : PackedBuffer(call_->receive), block);
}

// The leader has a row for each local rank. A message between hosts is sorted by receiver, and then by
// sender.
void HierarchicalBackend::alltoall() {
  const Shape& shape = call_->shape;
  const std::uint64_t block = shape.agreed_bytes();
  const std::uint64_t row = shape.receive.total();
  const std::uint64_t local = host_->size();
  const ThreadScratch scratch(leads() ? 3 * local * row : 0);
  std::byte* rows = scratch.data();
  all_sizes_.assign(hosts_.ranks(), row);
  gather_to_leader(PackedBuffer(shape.in_place ? call_->receive : call_->send), rows, all_sizes_, true);
  if (leads()) {
    const std::span outgoing(rows + local * row, local * row);
    const std::span incoming(rows + 2 * local * row, local * row);
    all_sizes_.assign(hosts_.ranks(), local * block);
    for_each_by_host(all_sizes_, [&](int receiver, std::uint64_t offset) {
      for (std::uint64_t sender = 0; sender < local; ++sender)
        std::copy_n(rows + sender * row + receiver * block, block, outgoing.data() + offset + sender * block);
    });
    describe_between_hosts(Collective::alltoallv, outgoing, incoming);
    sizes_by_host(all_sizes_, between_.shape.send);
    between_.shape.receive = between_.shape.send;
    run_between_hosts();
    const std::byte* next = incoming.data();
    for (int host = 0; host < hosts_.count(); ++host) {
      for (std::uint64_t receiver = 0; receiver < local; ++receiver) {
        for (const int sender : hosts_.members(host))
          std::copy_n(std::exchange(next, next + block), block, rows + receiver * row + sender * block);
      }
    }
  }
  scatter_from_leader(rows, PackedBuffer(call_->receive), row);
}

}  // namespace sidelane::core
