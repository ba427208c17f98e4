// The one anonymous file that a host's ranks share: flags per rank, a ring per pair, then allocated buffers.
#pragma once

#include <atomic>

#include "base/system.hpp"

namespace sidelane::core {

class Segment {
 public:
  // What a sleeping engine wants to be woken for.
  enum class Sleep : std::uint32_t { awake, until_frame, until_frame_or_room };

  // The file's size before any buffer is allocated.
  static std::size_t fixed_bytes(std::size_t ranks);
  Segment(const FileDescriptor& file, std::size_t ranks);

  [[nodiscard]] std::atomic_ref<Sleep> sleep(std::size_t rank) const {
    return std::atomic_ref(*reinterpret_cast<Sleep*>(mapping_.data() + (1 + rank) * slot_bytes));
  }
  [[nodiscard]] std::atomic_ref<bool> disconnected(std::size_t rank) const {
    return std::atomic_ref(
        *reinterpret_cast<bool*>(mapping_.data() + (1 + rank) * slot_bytes + slot_bytes / 2));
  }
  [[nodiscard]] std::span<std::byte> ring(std::size_t from, std::size_t to) const;
  [[nodiscard]] std::size_t ring_capacity() const { return capacity_for(ranks_); }

  // Backs `bytes` more of the file with memory and returns their offset. Offsets are never reused, so a
  // peer's mapping of a freed buffer cannot be mistaken for a new one.
  [[nodiscard]] std::uint64_t grow(std::uint64_t bytes) const;

 private:
  static constexpr std::size_t slot_bytes = 128;

  static std::size_t capacity_for(std::size_t ranks);
  static std::size_t ring_offset(std::size_t ranks, std::size_t ring);

  const FileDescriptor& file_;
  std::size_t ranks_;
  Mapping mapping_;
};

}  // namespace sidelane::core
