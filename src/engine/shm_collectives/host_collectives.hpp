// The collectives among a team's ranks on one host, each as one phase of a call.
//
// Small data travels in one step. Larger data starts with a step that says where it is: in a shared buffer,
// which the readers copy from once, or in further steps, a chunk each, which they copy while the writer fills
// the next.
#pragma once

#include "base/scratch_pool.hpp"
#include "datatype/kernels.hpp"
#include "engine/shm_collectives/packed_buffer.hpp"
#include "engine/shm_collectives/slot_channel.hpp"
#include "transport/shm/shared_buffers.hpp"

namespace sidelane::core {

// What the back ends in shared memory need of their context.
struct HostResources {
  std::shared_ptr<HostSegment> segment;
  std::unique_ptr<PayloadPool> payloads;
  ScratchPool* scratch = nullptr;
  std::shared_ptr<SharedBuffers> buffers;  // null unless the engine is in this process
  StallLimits limits;
};

class HostCollectives {
 public:
  static constexpr int everyone = -1;  // as a root
  static constexpr std::uint64_t one_step_bytes = 16 * KiB;

  // One side of an exchange: a block for each rank, or one block for the root.
  struct Blocks {
    [[nodiscard]] std::uint64_t offset(int rank) const {
      return sizes->count() == 1 ? 0 : sizes->offset(rank);
    }
    [[nodiscard]] std::uint64_t bytes(int rank) const { return sizes->bytes(sizes->count() == 1 ? 0 : rank); }

    PackedBuffer buffer;
    const Partition* sizes = nullptr;
    std::span<const int> peers;  // none, others() or only()
  };
  struct Exchange {
    Blocks send;
    Blocks receive;
    bool is_regular = false;   // all blocks on all ranks have one size
    bool to_one_rank = false;  // as in a gather
    bool is_in_place = false;
    // If set, the blocks are reduced with this one into the receive buffer, which is contiguous.
    const std::byte* own_operand = nullptr;
  };

  // It takes no message, and waits for nobody.
  HostCollectives(const HostResources& host, const TeamState& team, std::uint64_t series);

  ScratchPool& scratch() { return scratch_; }
  SlotChannel& channel() { return channel_; }
  [[nodiscard]] int rank() const { return channel_.rank(); }
  [[nodiscard]] int size() const { return channel_.size(); }
  // The other ranks, in the order of their rounds with this one.
  [[nodiscard]] std::span<const int> others() const { return others_; }
  [[nodiscard]] std::span<const int> only(int peer) const { return std::span(all_).subspan(peer, 1); }

  // Runs a call's phases, and tells the peers how that has ended.
  [[gnu::always_inline]] void run(const Descriptor& call, const WaitPolicy& policy, const auto& phases) {
    if (traits(call.shape.collective).reduces()) use_reduction(call.type, call.op, call.float_mode);
    element_ = call.shape.element;
    channel_.begin(call, policy);
    try {
      phases();
    } catch (const std::exception&) {
      fail_with_current_error();
      throw;
    }
    channel_.end();
  }

  void barrier() { reduce_on_tree(nullptr, nullptr, 0, everyone); }
  // As a call of its own, it may write less than `bytes`: see SlotChannel::shorten().
  void broadcast(PackedBuffer buffer, std::uint64_t bytes, int root);
  // The order of the terms depends only on the ranks and the size. `output` counts where there is a result.
  void reduce(const std::byte* input, std::byte* output, std::uint64_t bytes, int root);
  // `output` may be this rank's own block of `input`.
  void reduce_scatter(const std::byte* input, const Partition& blocks, std::byte* output, bool is_regular);
  // This rank's own block is copied too, unless it is in its place.
  void allgather(PackedBuffer input, PackedBuffer output, const Partition& blocks);
  // These three leave a rank's own block to the caller. Off the root, `blocks` is that one block.
  void gather(PackedBuffer buffer, const Partition& blocks, int root, bool is_regular);
  void scatter(PackedBuffer buffer, const Partition& blocks, int root, bool is_regular);
  void exchange(const Exchange& what);

 private:
  class LargeExchange;
  // The first step of a large broadcast or allgather.
  struct Announcement {
    std::uint64_t bytes = 0;
    RemoteMemory shared;  // without a key if the data follows in steps
  };
  // A block that an exchange is to receive.
  struct Incoming {
    int source = 0;
    std::uint64_t start = 0;
    std::uint64_t bytes = 0;
    const std::byte* data = nullptr;  // null if it comes in later steps
    SharedBuffers::View shared;
  };

  void use_reduction(Type type, Op op, FloatMode mode) {
    if (reduction_ != std::pair(type, op)) reducer_ = Reducer(type, op);
    reduction_ = {type, op};
    reducer_.mode = mode;
  }
  void fail_with_current_error();
  [[nodiscard]] std::uint64_t step_bytes(std::uint64_t total) const;
  void publish(std::uint32_t step, PackedBuffer data, std::size_t bytes, std::span<const int> readers);
  void check_size(int sender, std::uint64_t sent, std::uint64_t expected) const;

  [[nodiscard]] RemoteMemory share(PackedBuffer buffer, std::uint64_t bytes) const;
  [[nodiscard]] SharedBuffers::View view(const RemoteMemory& shared, std::uint64_t bytes) const;
  SharedBuffers::View read_announcement(int writer, std::uint64_t bytes);
  bool announce(PackedBuffer buffer, std::uint64_t bytes, std::span<const int> readers);
  void broadcast_large(PackedBuffer buffer, std::uint64_t bytes, int root, int source);
  void allgather_large(PackedBuffer input, PackedBuffer output, const Partition& blocks,
                       std::uint64_t largest);

  const std::byte* reduce_upwards(const std::byte* input, const std::byte* output, std::size_t bytes,
                                  int root);
  void reduce_on_tree(const std::byte* input, std::byte* output, std::size_t bytes, int root);
  void reduce_pair(const std::byte* input, std::byte* output, std::uint64_t bytes, int root);
  void exchange_small(const Exchange& what, std::uint64_t block);
  void deposit(const Exchange& what, int source, bool is_first, std::uint64_t offset,
               std::span<const std::byte> data) const;

  SlotChannel channel_;
  ScratchPool& scratch_;
  std::shared_ptr<SharedBuffers> buffers_;
  HostTree tree_;
  std::vector<int> all_;
  std::vector<int> others_;
  std::optional<std::pair<Type, Op>> reduction_;
  Reducer reducer_;
  std::uint32_t element_ = 1;
  // Kept, so that a repeated call allocates nothing.
  std::vector<Incoming> incoming_;
  std::vector<int> streaming_;
};

}  // namespace sidelane::core
