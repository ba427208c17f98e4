#pragma once

#include <algorithm>
#include <cstdint>

namespace sidelane::core {

// The send and receive spaces are packed streams: the blocks in order, without a datatype's gaps.
enum class Space : std::uint8_t { send, receive, scratch };

struct Range {
  Space space = Space::send;
  std::uint64_t offset = 0;
  std::uint64_t bytes = 0;

  [[nodiscard]] std::uint64_t end() const { return offset + bytes; }

  // Up to `length` bytes from `start` on; empty beyond the end.
  [[nodiscard]] Range slice(std::uint64_t start, std::uint64_t length) const {
    start = std::min(start, bytes);
    return {space, offset + start, std::min(length, bytes - start)};
  }

  friend bool operator==(const Range&, const Range&) = default;
};

}  // namespace sidelane::core
