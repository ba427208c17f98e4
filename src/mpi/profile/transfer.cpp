#include "mpi/profile/transfer.hpp"

#include "mpi/abi/predefined.hpp"
#include "mpi/objects/communicators.hpp"

namespace sidelane::mpi {
namespace {

using core::Parts;

// The blocks of a call on this rank. MPI ignores the other arguments, so they may be anything.
class BlockCounts {
 public:
  BlockCounts(MPI_Comm comm, int root) : comm_(comm) {
    LIBRARY(MPI_Comm_rank)(comm, &rank_);
    LIBRARY(MPI_Comm_size)(comm, &size_);
    peers_ = size_;
    is_root_ = rank_ == root;
    if (!is_intercommunicator(comm)) return;
    is_inter_ = true;
    is_root_ = root == MPI_ROOT;
    LIBRARY(MPI_Comm_remote_size)(comm, &peers_);
  }

  [[nodiscard]] int of(const core::CollectiveTraits& kind, bool sending) const {
    switch (sending ? kind.send : kind.receive) {
      case Parts::none: return 0;
      case Parts::one: return is_inter_ && is_root_ && kind.rooted() && kind.send != Parts::none ? 0 : 1;
      case Parts::one_at_root: return is_root_ ? 1 : 0;
      case Parts::per_rank: return kind.reduces() ? size_ : peers_;
      case Parts::per_rank_at_root: return is_root_ ? peers_ : 0;
      case Parts::per_neighbor: break;
    }
    const std::optional<core::Neighbors> neighbors = neighbors_of(comm_, rank_);
    return neighbors ? static_cast<int>((sending ? neighbors->destinations : neighbors->sources).size()) : 0;
  }

 private:
  MPI_Comm comm_;
  int rank_ = 0;
  int size_ = 0;
  int peers_ = 0;
  bool is_root_ = false;
  bool is_inter_ = false;
};

std::uint64_t buffer_bytes(const BufferArguments& buffer, int blocks) {
  if (!buffer.counts) return bytes_of(blocks > 0 ? buffer.count * blocks : 0, buffer.type);
  std::uint64_t bytes = 0;
  std::int64_t count = 0;
  for (int i = 0; i < blocks; ++i) {
    if (buffer.types != nullptr) {
      bytes += bytes_of(buffer.counts[i], buffer.types[i]);
    } else {
      count += buffer.counts[i];
    }
  }
  return bytes + bytes_of(count, buffer.type);
}

}  // namespace

std::uint64_t received_bytes(const MPI_Status& status) {
  MPI_Count bytes = 0;
  LIBRARY(MPI_Get_elements_x)(&status, MPI_BYTE, &bytes);
  return std::max<MPI_Count>(bytes, 0);
}

Transfer collective_transfer(const CallSite& site, const Arguments& arguments) {
  const core::CollectiveTraits& kind = traits(site.collective);
  Transfer transfer{.kind = kind_of(site.collective),
                    .comm = site.comm,
                    .has_user_operation = kind.reduces() && !PredefinedOps::find(arguments.op)};
  LIBRARY(MPI_Comm_size)(site.comm, &transfer.ranks);
  if (kind.rooted() && arguments.root == MPI_PROC_NULL) return transfer;
  const BlockCounts blocks(site.comm, arguments.root);
  // A reduction names its count once, for both buffers.
  if (kind.reduces() || arguments.send.data != MPI_IN_PLACE)
    transfer.bytes = buffer_bytes(arguments.send, blocks.of(kind, true));
  if (kind.pattern != core::Pattern::reduce_scatter && arguments.receive.data != MPI_IN_PLACE)
    transfer.bytes = std::max(transfer.bytes, buffer_bytes(arguments.receive, blocks.of(kind, false)));
  return transfer;
}

}  // namespace sidelane::mpi
