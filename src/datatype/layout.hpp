// Where the bytes of a packed stream lie in memory: a datatype's, or a whole buffer's.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

namespace sidelane::core {

inline std::int64_t address_of(const void* pointer) { return reinterpret_cast<std::intptr_t>(pointer); }
inline std::byte* pointer_to(std::int64_t address) {
  return reinterpret_cast<std::byte*>(address);  // NOLINT(performance-no-int-to-ptr)
}

// A list of strided repeats, which may nest, so a regular type stays small however many pieces it has.
// A buffer's layout holds addresses; a datatype's holds displacements.
class Layout {
 public:
  using Shared = std::shared_ptr<const Layout>;

  void clear() {
    pieces_.clear();
    size_ = 0;
  }
  void append(std::int64_t at, std::uint64_t bytes) {
    if (size_ > 0 || bytes == 0) return add({at, 1, 0, bytes, nullptr});
    pieces_.push_back({at, 1, 0, size_ = bytes, nullptr});
  }
  // `count` copies of `element`, `stride` apart.
  void append(std::int64_t at, std::uint64_t count, std::int64_t stride, const Shared& element);

  [[nodiscard]] std::uint64_t size() const { return size_; }
  [[nodiscard]] std::size_t piece_count() const { return pieces_.size(); }
  // The start of a buffer that lies in one piece, or else null.
  [[nodiscard]] std::byte* contiguous() const {
    const bool is_one = pieces_.size() == 1 && pieces_[0].count == 1 && !pieces_[0].inner;
    return is_one ? pointer_to(pieces_[0].at) : nullptr;
  }
  // Where a part of the stream starts, if it lies in one piece.
  [[nodiscard]] std::optional<std::int64_t> locate(std::uint64_t offset, std::uint64_t bytes) const;

  struct Run {
    std::int64_t at;
    std::uint64_t bytes;
  };
  // Appends the contiguous stretches in the stream's order. False if that would make more than `most`.
  bool list_runs(std::vector<Run>& runs, std::size_t most, std::int64_t base = 0) const;

  // For a buffer in this process.
  void pack(std::uint64_t offset, std::span<std::byte> packed) const;
  void unpack(std::uint64_t offset, std::span<const std::byte> packed) const;

 private:
  struct Piece {
    std::int64_t at;
    std::uint64_t count;
    std::int64_t stride;
    std::uint64_t bytes;      // of one repeat
    Shared inner;             // null if a repeat is contiguous
    std::uint64_t start = 0;  // in the stream
  };

  void add(Piece piece);
  [[nodiscard]] const Piece* piece_at(std::uint64_t offset) const;
  template <class Byte>
  void move(std::int64_t base, std::uint64_t offset, std::span<Byte> packed) const;

  std::vector<Piece> pieces_;
  std::uint64_t size_ = 0;
};

}  // namespace sidelane::core
