#include "datatype/layout.hpp"

#include <algorithm>

#include "base/copy.hpp"

namespace sidelane::core {
namespace {

// The constness of the packed side gives the direction.
void copy(std::int64_t address, std::byte* packed, std::size_t bytes) {
  copy_bytes(packed, pointer_to(address), bytes);
}
void copy(std::int64_t address, const std::byte* packed, std::size_t bytes) {
  copy_bytes(pointer_to(address), packed, bytes);
}

template <class Byte>
void copy_strided(std::int64_t address, std::int64_t stride, Byte* packed, std::uint64_t count,
                  std::size_t bytes) {
  const auto loop = [&](auto size) {
    for (std::uint64_t i = 0; i < count; ++i, address += stride, packed += size) copy(address, packed, size);
  };
  // With a constant size, memcpy is one move.
  switch (bytes) {
    case 4: loop(std::integral_constant<std::size_t, 4>()); break;
    case 8: loop(std::integral_constant<std::size_t, 8>()); break;
    case 16: loop(std::integral_constant<std::size_t, 16>()); break;
    default: loop(bytes);
  }
}

std::int64_t times(std::uint64_t count, std::int64_t stride) {
  return static_cast<std::int64_t>(count) * stride;
}

}  // namespace

void Layout::append(std::int64_t at, std::uint64_t count, std::int64_t stride, const Shared& element) {
  if (element->pieces_.size() == 1) {
    const Piece& only = element->pieces_[0];
    if (only.count == 1) return add({at + only.at, count, stride, only.bytes, only.inner});
    if (count == 1 || stride == times(only.count, only.stride)) {
      return add({at + only.at, count * only.count, only.stride, only.bytes, only.inner});
    }
  }
  add({at, count, stride, element->size_, element});
}

void Layout::add(Piece piece) {
  const std::uint64_t total = piece.count * piece.bytes;
  if (total == 0) return;
  piece.start = size_;
  size_ += total;
  if (!piece.inner && (piece.count == 1 || piece.stride == static_cast<std::int64_t>(piece.bytes))) {
    piece.count = 1;
    piece.bytes = total;
    Piece* last = pieces_.empty() ? nullptr : &pieces_.back();
    if (last != nullptr && !last->inner && last->count == 1 &&
        last->at + static_cast<std::int64_t>(last->bytes) == piece.at) {
      last->bytes += total;
      return;
    }
  }
  pieces_.push_back(std::move(piece));
}

const Layout::Piece* Layout::piece_at(std::uint64_t offset) const {
  const auto starts_later = [](std::uint64_t position, const Piece& piece) { return position < piece.start; };
  return &*std::prev(std::upper_bound(pieces_.begin(), pieces_.end(), offset, starts_later));
}

std::optional<std::int64_t> Layout::locate(std::uint64_t offset, std::uint64_t bytes) const {
  std::int64_t base = 0;
  for (const Layout* layout = this; layout != nullptr;) {
    const Piece& piece = *layout->piece_at(offset);
    offset -= piece.start;
    const std::uint64_t repeat = piece.count == 1 ? 0 : offset / piece.bytes;
    offset -= repeat * piece.bytes;
    if (offset + bytes > piece.bytes) return std::nullopt;
    base += piece.at + times(repeat, piece.stride);
    layout = piece.inner.get();
  }
  return base + static_cast<std::int64_t>(offset);
}

bool Layout::list_runs(std::vector<Run>& runs, std::size_t most, std::int64_t base) const {
  for (const Piece& piece : pieces_) {
    for (std::uint64_t repeat = 0; repeat < piece.count; ++repeat) {
      const std::int64_t at = base + piece.at + times(repeat, piece.stride);
      if (piece.inner) {
        if (!piece.inner->list_runs(runs, most, at)) return false;
      } else if (runs.size() < most) {
        runs.push_back({at, piece.bytes});
      } else {
        return false;
      }
    }
  }
  return true;
}

template <class Byte>
void Layout::move(std::int64_t base, std::uint64_t offset, std::span<Byte> packed) const {
  if (packed.empty()) return;
  const Piece* piece = piece_at(offset);
  std::uint64_t repeat = (offset - piece->start) / piece->bytes;
  std::uint64_t within = (offset - piece->start) % piece->bytes;
  while (!packed.empty()) {
    const std::int64_t at = base + piece->at + times(repeat, piece->stride);
    std::uint64_t repeats = 1;
    std::uint64_t moved = std::min<std::uint64_t>(piece->bytes - within, packed.size());
    if (piece->inner) {
      piece->inner->move(at, within, packed.first(moved));
    } else if (moved < piece->bytes || piece->count == 1) {
      copy(at + static_cast<std::int64_t>(within), packed.data(), moved);
    } else {
      repeats = std::min<std::uint64_t>(piece->count - repeat, packed.size() / piece->bytes);
      moved *= repeats;
      copy_strided(at, piece->stride, packed.data(), repeats, piece->bytes);
    }
    packed = packed.subspan(moved);
    within = 0;
    repeat += repeats;
    if (repeat == piece->count) {
      ++piece;
      repeat = 0;
    }
  }
}

void Layout::pack(std::uint64_t offset, std::span<std::byte> packed) const { move(0, offset, packed); }
void Layout::unpack(std::uint64_t offset, std::span<const std::byte> packed) const {
  move(0, offset, packed);
}

}  // namespace sidelane::core
