#include "engine/shm_collectives/hierarchical_backend.hpp"

#include "base/error.hpp"
#include "engine/shm_collectives/contiguous_operands.hpp"

namespace sidelane::core {

HierarchicalBackend::HierarchicalBackend(const HostResources& resources, ProgressDriver& engine,
                                         RouteTables& routes, const TeamState& team, std::uint64_t series)
    : engine_(engine),
      routes_(routes),
      hosts_(resources.segment->hosts().subset(*team.peers)),
      own_host_(hosts_.of(team.topology.rank)),
      host_(resources, team, series),
      leaders_series_(Sequence(series).derive(0).series()) {}

// Each leader works the team out by itself.
const std::shared_ptr<TeamState>& HierarchicalBackend::leaders_with(int root) {
  constexpr std::size_t most_kept = 64;
  if (root == hosts_.members(hosts_.of(root))[0]) root = 0;
  if (const auto known = leaders_.find(root); known != leaders_.end()) return known->second;
  if (leaders_.size() == most_kept) leaders_.erase(std::prev(leaders_.end()));
  std::vector<Peer> peers(hosts_.count());
  for (int host = 0; host < hosts_.count(); ++host)
    peers[host] = (*call_->team->peers)[host == hosts_.of(root) ? root : hosts_.members(host)[0]];
  auto team = TeamState::of(peers, own_host_, engine_.hosts(), routes_);
  team->rename(fmt::format("the leading ranks of the hosts of {}", call_->team->name()));
  return leaders_[root] = std::move(team);
}

void HierarchicalBackend::run(Operation& call, const WaitPolicy& policy) {
  call_ = &call;
  policy_ = &policy;
  has_run_between_hosts_ = false;
  const int root = traits(call.shape.collective).rooted() ? call.shape.root : 0;
  leader_ = local_ranks().position(root).value_or(0);
  if (leads()) between_.team = leaders_with(root);
  try {
    host_.run(call, policy, [&] {
      switch (traits(call.shape.collective).pattern) {
        case Pattern::allgather: return allgather();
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
  between_.float_mode = call_->float_mode;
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
  host_.channel().set_between_hosts(true);
  try {
    executor_.run(between_, *policy_);
  } catch (const Error& error) {
    if (error.status() != SIDELANE_MISMATCH) throw;
    fail(error.status(), "between hosts, where a rank's number is its host's: {}", error.what());
  }
  host_.channel().set_between_hosts(false);
}

void HierarchicalBackend::gather_to_leader(PackedBuffer own, std::byte* all, const Partition& blocks,
                                           bool is_regular) {
  local_sizes_.clear();
  for (const int rank : leads() ? local_ranks() : local_ranks().subspan(host_.rank(), 1))
    local_sizes_.append(blocks.bytes(rank));
  if (leads()) own.read(0, local_sizes_.bytes(0), all);
  host_.gather(leads() ? all : own, local_sizes_, 0, is_regular);
  host_.channel().next_phase();
}

// Also the barrier, which is a reduction of nothing.
void HierarchicalBackend::reduce() {
  const Shape& shape = call_->shape;
  const Pattern pattern = traits(shape.collective).pattern;
  const std::uint64_t bytes = shape.send.total();
  const ContiguousOperands operands(*call_, host_.scratch());
  const BorrowedScratch scratch(host_.scratch(), 2 * bytes);
  std::byte* host_sum = scratch.data();
  const bool has_whole_result =
      pattern == Pattern::allreduce || (pattern == Pattern::reduce && shape.root == call_->rank());
  std::byte* sum = has_whole_result ? operands.output : host_sum + bytes;

  host_.reduce(operands.input, host_sum, bytes, leader_);
  host_.channel().next_phase();
  if (leads()) {
    describe_between_hosts(pattern == Pattern::reduce_scatter ? Collective::allreduce : shape.collective,
                           {host_sum, bytes}, {sum, bytes});
    run_between_hosts();
  }
  if (pattern != Pattern::reduce) host_.broadcast(sum, bytes, leader_);
  if (pattern == Pattern::reduce_scatter)
    PackedBuffer(sum).read(shape.send.offset(call_->rank()), shape.receive.total(), operands.output);
  operands.store_result();
}

void HierarchicalBackend::allgather() {
  const Shape& shape = call_->shape;
  const Partition& blocks = shape.receive;
  const PackedBuffer receive(call_->receive);
  const BorrowedScratch scratch(host_.scratch(), 2 * blocks.total());
  std::byte* all = scratch.data();
  std::byte* of_host = all + blocks.total();
  gather_to_leader(shape.in_place ? receive.from(blocks.offset(call_->rank())) : PackedBuffer(call_->send),
                   of_host, blocks, shape.collective == Collective::allgather);
  if (leads()) {
    describe_between_hosts(Collective::allgatherv, {of_host, local_sizes_.total()}, {all, blocks.total()});
    sizes_by_host(blocks, between_.shape.receive);
    run_between_hosts();
  }
  host_.broadcast(all, blocks.total(), 0);
  for_each_by_host(blocks, [&](int rank, std::uint64_t offset) {
    if (rank != call_->rank() || !shape.in_place)
      receive.write(blocks.offset(rank), blocks.bytes(rank), all + offset);
  });
}

// The leader has a row for each local rank. A message between hosts is sorted by receiver, and then by
// sender.
void HierarchicalBackend::alltoall() {
  const Shape& shape = call_->shape;
  const std::uint64_t block = shape.agreed_bytes();
  const std::uint64_t row = shape.receive.total();
  const std::uint64_t local = host_.size();
  const BorrowedScratch scratch(host_.scratch(), leads() ? 3 * local * row : 0);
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
  const PackedBuffer receive(call_->receive);
  local_sizes_.assign(leads() ? host_.size() : 1, row);
  host_.scatter(leads() ? rows : receive, local_sizes_, leader_, true);
  if (leads()) receive.write(0, row, rows);
}

}  // namespace sidelane::core
