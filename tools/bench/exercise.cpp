#include "bench/exercise.hpp"

#include <climits>
#include <cstring>

#include "schedule/analysis/scenario.hpp"

namespace sidelane::bench {

using core::Collective;
using core::Pattern;

Exercise::Exercise(Collective collective, std::uint64_t bytes, Memory memory)
    : collective_(collective), count_(static_cast<int>(bytes / 8)) {
  PMPI_Comm_size(MPI_COMM_WORLD, &size_);
  PMPI_Comm_rank(MPI_COMM_WORLD, &rank_);
  const core::CollectiveTraits& kind = traits(collective);
  const int listed = kind.on_neighbors() ? 2 : size_;
  if (kind.form != core::Form::regular && bytes * listed > INT_MAX) {
    core::reject("--sizes: {} bytes a block are more than the int offsets of {} can reach", bytes, kind.name);
  }
  // A line, not a ring, for two ranks: MPI libraries differ where both neighbours are one rank.
  const int periodic = size_ > 2 ? 1 : 0;
  MPI_Cart_create(MPI_COMM_WORLD, 1, &size_, &periodic, 0, &comm_);
  team_ = {rank_, std::make_shared<const core::Hosts>(std::vector<int>(size_)),
           core::grid_neighbors(rank_, {&size_, 1}, true)};
  send_ = allocate(core::Direction::send, memory);
  receive_ = allocate(core::Direction::receive, memory);
  counts_.assign(listed, count_);
  types_.assign(listed, MPI_INT64_T);
  for (int block = 0; block < listed && kind.form != core::Form::regular; ++block) {
    offsets_.push_back(block * count_);
    byte_offsets_.push_back(block * count_ * 8);
    wide_offsets_.push_back(byte_offsets_.back());
  }
}

Exercise::~Exercise() { PMPI_Comm_free(&comm_); }

// With room for being the root.
Exercise::Buffer Exercise::allocate(core::Direction direction, Memory memory) const {
  const std::size_t bytes = sizeof(std::int64_t) * count_ * blocks_of(direction, rank_) + 1;
  void* values = nullptr;
  if (memory == Memory::heap) {
    values = std::malloc(bytes);
  } else {
    MPI_Alloc_mem(static_cast<MPI_Aint>(bytes), MPI_INFO_NULL, static_cast<void*>(&values));
  }
  if (values == nullptr) throw std::bad_alloc();
  const auto give_back = [](void* allocated) { MPI_Free_mem(allocated); };
  return {static_cast<std::int64_t*>(std::memset(values, 0, bytes)),
          memory == Memory::heap ? std::free : +give_back};
}

void Exercise::fill(int step) {
  ++round_;
  const bool is_bcast_root = collective_ == Collective::bcast && rank_ == root_;
  const int blocks = is_bcast_root ? 1 : blocks_of(core::Direction::send, root_);
  for (int block = 0; block < blocks; ++block) {
    std::int64_t* values = (is_bcast_root ? receive_ : send_).get() + std::size_t{1} * block * count_;
    const std::int64_t first = first_value(rank_, block);
    for (std::int64_t i = 0, end = count_; i < end; i += step) values[i] = first + i;
  }
}

Exercise::Terms Exercise::terms_of(int block) const {
  const core::CollectiveTraits& kind = traits(collective_);
  if (is_exchange()) return {0, previous(), previous() + 1};
  if (kind.on_neighbors()) {
    const int neighbor = rank_ + 2 * block - 1;
    if (size_ <= 2 && (neighbor < 0 || neighbor >= size_)) return {};
    const int from = (neighbor + size_) % size_;
    return {kind.pattern == Pattern::neighbor_alltoall ? 1 - block : 0, from, from + 1};
  }
  const int sender = kind.reduces() ? 0 : root_;
  const int from = kind.receive >= core::Parts::per_rank ? block : sender;
  const int source =
      kind.send == core::Parts::per_rank || kind.send == core::Parts::per_rank_at_root ? rank_ : 0;
  if (kind.pattern == Pattern::scan) return {source, from, rank_ + 1};
  if (kind.pattern == Pattern::exscan) return {source, from, rank_};
  return {source, from, kind.reduces() ? size_ : from + 1};
}

void Exercise::check(Contender contender, int step) const {
  const int blocks = blocks_of(core::Direction::receive, root_);
  for (int block = 0; block < blocks; ++block) {
    const auto [source, from, end] = terms_of(block);
    std::int64_t first = 0;
    for (int rank = from; rank < end; ++rank) first += first_value(rank, source);
    const std::int64_t* values = receive_.get() + std::size_t{1} * block * count_;
    std::int64_t wrong = 0;
    for (std::int64_t i = 0; end > from && i < count_; i += step)
      wrong |= values[i] ^ (first + i * (end - from));
    if (wrong == 0) continue;
    core::fail(SIDELANE_INTERNAL, "{} gave rank {} a wrong block {} in {}",
               contender == Contender::library ? "the MPI library" : "Sidelane", rank_, block,
               traits(collective_).name);
  }
}

double Exercise::bus_bytes() const {
  const core::CollectiveTraits& kind = traits(collective_);
  const double bytes = 8.0 * count_;
  if (kind.on_neighbors()) return bytes * std::min(size_ - 1, 2);
  if (kind.pattern == Pattern::allreduce) return 2 * bytes * (size_ - 1) / size_;
  return kind.send >= core::Parts::per_rank || kind.receive >= core::Parts::per_rank ? bytes * (size_ - 1)
                                                                                     : bytes;
}

// This program holds the drop-in layer, so MPI_* is Sidelane and PMPI_* is the library.
#define CALL(Name, name, ...)                                                     \
  return void(request == nullptr ? (ours ? MPI_##Name : PMPI_##Name)(__VA_ARGS__) \
                                 : (ours ? MPI_I##name : PMPI_I##name)(__VA_ARGS__, request))

void Exercise::exchange(bool ours, MPI_Request* requests) {
  const int next = (rank_ + 1) % size_;
  MPI_Datatype type = types_[0];
  if (requests == nullptr) {
    (ours ? MPI_Sendrecv : PMPI_Sendrecv)(send_.get(), count_, type, next, 0, receive_.get(), count_, type,
                                          previous(), 0, comm_, MPI_STATUS_IGNORE);
    return;
  }
  (ours ? MPI_Irecv : PMPI_Irecv)(receive_.get(), count_, type, previous(), 0, comm_, &requests[0]);
  (ours ? MPI_Isend : PMPI_Isend)(send_.get(), count_, type, next, 0, comm_, &requests[1]);
}

void Exercise::call(Contender contender, MPI_Request* request) {
  const bool ours = contender == Contender::sidelane;
  if (is_exchange()) return exchange(ours, request);
  const void* in = send_.get();
  void* out = receive_.get();
  const int n = count_;
  const int* ns = counts_.data();
  const int* at = offsets_.data();
  MPI_Datatype t = types_[0];
  const MPI_Datatype* ts = types_.data();
  // clang-format off
  switch (collective_) {
    case Collective::barrier: CALL(Barrier, barrier, comm_);
    case Collective::bcast: CALL(Bcast, bcast, out, n, t, root_, comm_);
    case Collective::gather: CALL(Gather, gather, in, n, t, out, n, t, root_, comm_);
    case Collective::gatherv: CALL(Gatherv, gatherv, in, n, t, out, ns, at, t, root_, comm_);
    case Collective::scatter: CALL(Scatter, scatter, in, n, t, out, n, t, root_, comm_);
    case Collective::scatterv: CALL(Scatterv, scatterv, in, ns, at, t, out, n, t, root_, comm_);
    case Collective::allgather: CALL(Allgather, allgather, in, n, t, out, n, t, comm_);
    case Collective::allgatherv: CALL(Allgatherv, allgatherv, in, n, t, out, ns, at, t, comm_);
    case Collective::alltoall: CALL(Alltoall, alltoall, in, n, t, out, n, t, comm_);
    case Collective::alltoallv: CALL(Alltoallv, alltoallv, in, ns, at, t, out, ns, at, t, comm_);
    case Collective::alltoallw:
      CALL(Alltoallw, alltoallw, in, ns, byte_offsets_.data(), ts, out, ns, byte_offsets_.data(), ts, comm_);
    case Collective::reduce: CALL(Reduce, reduce, in, out, n, t, MPI_SUM, root_, comm_);
    case Collective::allreduce: CALL(Allreduce, allreduce, in, out, n, t, MPI_SUM, comm_);
    case Collective::reduce_scatter: CALL(Reduce_scatter, reduce_scatter, in, out, ns, t, MPI_SUM, comm_);
    case Collective::reduce_scatter_block:
      CALL(Reduce_scatter_block, reduce_scatter_block, in, out, n, t, MPI_SUM, comm_);
    case Collective::scan: CALL(Scan, scan, in, out, n, t, MPI_SUM, comm_);
    case Collective::exscan: CALL(Exscan, exscan, in, out, n, t, MPI_SUM, comm_);
    case Collective::neighbor_allgather: CALL(Neighbor_allgather, neighbor_allgather, in, n, t, out, n, t, comm_);
    case Collective::neighbor_allgatherv:
      CALL(Neighbor_allgatherv, neighbor_allgatherv, in, n, t, out, ns, at, t, comm_);
    case Collective::neighbor_alltoall: CALL(Neighbor_alltoall, neighbor_alltoall, in, n, t, out, n, t, comm_);
    case Collective::neighbor_alltoallv:
      CALL(Neighbor_alltoallv, neighbor_alltoallv, in, ns, at, t, out, ns, at, t, comm_);
    case Collective::neighbor_alltoallw:
      CALL(Neighbor_alltoallw, neighbor_alltoallw, in, ns, wide_offsets_.data(), ts, out, ns, wide_offsets_.data(), ts, comm_);
  }
  // clang-format on
}

}  // namespace sidelane::bench
