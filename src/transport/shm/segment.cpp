#include "transport/shm/segment.hpp"

#include <fcntl.h>

#include <algorithm>
#include <bit>
#include <cerrno>

#include "base/error.hpp"
#include "transport/shm/ring.hpp"
#include "transport/shm/shared_file.hpp"

namespace sidelane::core {

// A rank touches one ring to and one from each peer: about 4 MiB in all, until rings reach their least size.
std::size_t Segment::capacity_for(std::size_t ranks) {
  return std::clamp(std::bit_floor(2 * MiB / ranks), 16 * KiB, 256 * KiB);
}

std::size_t Segment::ring_offset(std::size_t ranks, std::size_t ring) {
  return (1 + ranks) * slot_bytes + ring * (Ring::header_bytes + capacity_for(ranks));
}

std::size_t Segment::fixed_bytes(std::size_t ranks) {
  return round_up(ring_offset(ranks, ranks * ranks), page_size());
}

Segment::Segment(const FileDescriptor& file, std::size_t ranks)
    : file_(file), ranks_(ranks), mapping_(file_, 0, fixed_bytes(ranks)) {}

std::span<std::byte> Segment::ring(std::size_t from, std::size_t to) const {
  return mapping_.span().subspan(ring_offset(ranks_, to * ranks_ + from),
                                 Ring::header_bytes + ring_capacity());
}

std::uint64_t Segment::grow(std::uint64_t bytes) const {
  const std::atomic_ref allocated(*reinterpret_cast<std::uint64_t*>(mapping_.data()));
  const std::uint64_t offset = mapping_.size() + allocated.fetch_add(bytes, std::memory_order_relaxed);
  check_file_size_limit(offset + bytes);
  while (fallocate(file_.get(), 0, static_cast<off_t>(offset), static_cast<off_t>(bytes)) != 0) {
    if (errno != EINTR) fail_system_call(fmt::format("cannot allocate {} bytes of shared memory", bytes));
  }
  return offset;
}

}  // namespace sidelane::core
