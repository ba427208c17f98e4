// One rank's call without its addresses: all that a schedule depends on, beside the team.
#pragma once

#include <cstdint>
#include <vector>

#include "schedule/collective.hpp"
#include "schedule/range.hpp"
#include "schedule/topology.hpp"

namespace sidelane::core {

// The division of a packed stream into blocks.
class Partition {
 public:
  // `bytes` cut into `count` nearly equal blocks of whole elements.
  static Partition even(std::uint64_t bytes, std::uint32_t element, int count);

  void assign(int count, std::uint64_t block_bytes) {
    count_ = count;
    block_bytes_ = block_bytes;
    ends_.clear();
  }
  void clear() { assign(0, 0); }
  // Not after assign().
  void append(std::uint64_t block_bytes) {
    ends_.push_back(total() + block_bytes);
    ++count_;
  }

  [[nodiscard]] int count() const { return count_; }
  [[nodiscard]] bool is_even() const { return ends_.empty(); }
  [[nodiscard]] std::uint64_t total() const { return offset(count_); }
  [[nodiscard]] std::uint64_t offset(int block) const {
    if (ends_.empty() || block == 0) return static_cast<std::uint64_t>(block) * block_bytes_;
    return ends_[block - 1];
  }
  [[nodiscard]] std::uint64_t bytes(int block) const { return offset(block + 1) - offset(block); }
  // The block that holds this byte.
  [[nodiscard]] int find(std::uint64_t position) const {
    if (ends_.empty()) return static_cast<int>(position / block_bytes_);
    return static_cast<int>(std::upper_bound(ends_.begin(), ends_.end(), position) - ends_.begin());
  }

  friend bool operator==(const Partition&, const Partition&) = default;

 private:
  int count_ = 0;
  std::uint64_t block_bytes_ = 0;
  std::vector<std::uint64_t> ends_;  // empty if all blocks have block_bytes_
};

struct Shape {
  Collective collective = Collective::barrier;
  bool in_place = false;
  int root = 0;               // or a message's other end
  std::uint32_t element = 1;  // bytes that a reduction cannot split
  // In place, both still describe their blocks; input() says where the input then lies.
  Partition send;
  Partition receive;
  bool accepts_less = false;  // a block may be shorter than its room, whose rest is then left alone
  bool is_blocking =
      false;  // this rank needs all blocks before it goes on. It changes only the order of steps

  // The size that all ranks know and that may therefore choose an algorithm: one block of the regular forms,
  // the mean block of allgatherv and reduce_scatter, rounded up, and 0 where a rank knows only its own sizes.
  [[nodiscard]] std::uint64_t agreed_bytes() const;

  [[nodiscard]] Range input(int rank, int block) const;
  [[nodiscard]] Range output(int block) const {
    return {Space::receive, receive.offset(block), receive.bytes(block)};
  }
  // True at the root of a scatter in place, and on rank 0 of an exscan, which gets no result.
  [[nodiscard]] bool ignores_receive_buffer(int rank) const {
    return in_place ? traits(collective).pattern == Pattern::scatter
                    : collective == Collective::exscan && rank == 0;
  }
  // Whether another rank of the team takes part.
  [[nodiscard]] bool involves(int other) const { return !traits(collective).is_message() || other == root; }
  // The length of the send or receive stream.
  [[nodiscard]] std::uint64_t stream_bytes(Space space) const;

  friend bool operator==(const Shape&, const Shape&) = default;
};

// Completes the description of a call in place, whose send side has been left out, and checks what a rank can
// check alone. The names are those of the caller's arguments.
void complete_shape(Shape& shape, const Topology& team, std::string_view send_name,
                    std::string_view receive_name);

}  // namespace sidelane::core
