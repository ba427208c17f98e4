// A queue of frames in shared memory, with one writer and one reader.
//
// Each record starts on a cache line with a word that is zero until the record is whole, so a small frame
// reaches the reader in one line. The writer zeroes the next record's word before it publishes this one.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

#include "base/system.hpp"

namespace sidelane::core {

class Ring {
 public:
  static constexpr std::size_t header_bytes = 128;  // two lines, since processors fetch them in pairs

  // `memory` starts zeroed; its size less header_bytes is a power of two.
  explicit Ring(std::span<std::byte> memory)
      : memory_(memory.data()), capacity_(memory.size() - header_bytes) {}

 protected:
  using Word = std::atomic_ref<std::uint64_t>;
  static constexpr std::uint64_t line = 64;
  static constexpr std::uint64_t word_bytes = sizeof(std::uint64_t);
  static constexpr std::uint64_t skip_to_start = ~std::uint64_t{0};

  static constexpr std::uint64_t record_bytes(std::size_t frame) {
    return round_up(word_bytes + frame, line);
  }
  [[nodiscard]] std::byte* at(std::uint64_t position) const {
    return memory_ + header_bytes + (position & (capacity_ - 1));
  }
  [[nodiscard]] Word word(std::uint64_t position) const {
    return Word(*reinterpret_cast<std::uint64_t*>(at(position)));
  }
  [[nodiscard]] Word consumed() const { return Word(*reinterpret_cast<std::uint64_t*>(memory_)); }
  [[nodiscard]] std::uint64_t until_end(std::uint64_t position) const {
    return capacity_ - (position & (capacity_ - 1));
  }
  [[nodiscard]] std::uint64_t capacity() const { return capacity_; }

 private:
  std::byte* memory_;
  std::uint64_t capacity_;
};

class RingWriter : Ring {
 public:
  using Ring::Ring;

  // Frames hold at least a byte and at most a third of the ring. Null if there is no room.
  std::byte* reserve(std::size_t bytes) {
    const std::uint64_t record = record_bytes(bytes);
    const std::uint64_t skipped = until_end(position_) < record ? until_end(position_) : 0;
    const std::uint64_t end = position_ + skipped + record + line;
    // Acquire: the reader is done with what we are about to overwrite.
    if (end - known_consumed_ > capacity()) known_consumed_ = consumed().load(std::memory_order_acquire);
    blocked_ = end - known_consumed_ > capacity();
    if (blocked_) return nullptr;
    if (skipped > 0) {
      clear_next(skipped);
      publish(skip_to_start, skipped);
    }
    clear_next(record);
    return at(position_) + word_bytes;
  }
  void commit(std::size_t bytes) { publish(bytes, record_bytes(bytes)); }

  // Whether the last reserve() failed, and whether the reader has moved since.
  [[nodiscard]] bool blocked() const { return blocked_; }
  bool take_new_room() {
    if (!blocked_ || consumed().load(std::memory_order_relaxed) == known_consumed_) return false;
    blocked_ = false;
    return true;
  }

 private:
  // Before the frame is written, so that its stores reach the line that the reader polls in one go. After a
  // small frame, several lines are cleared at once, which spares the next ones a second line to fetch.
  void clear_next(std::uint64_t length) {
    constexpr std::uint64_t ahead = 16 * line;
    std::uint64_t next = position_ + length;
    if (next < cleared_until_) return;
    cleared_until_ = std::min(next + (length <= 2 * line ? ahead : line), known_consumed_ + capacity());
    for (; next < cleared_until_; next += line) word(next).store(0, std::memory_order_relaxed);
  }

  void publish(std::uint64_t value, std::uint64_t length) {
    word(position_).store(value, std::memory_order_release);
    position_ += length;
  }

  std::uint64_t position_ = 0;
  std::uint64_t known_consumed_ = 0;
  std::uint64_t cleared_until_ = 0;
  bool blocked_ = false;
};

class RingReader : Ring {
 public:
  using Ring::Ring;

  // The oldest frame, or an empty span.
  std::span<const std::byte> peek() {
    std::uint64_t bytes = word(position_).load(std::memory_order_acquire);
    if (bytes == skip_to_start) {
      position_ += until_end(position_);
      bytes = word(position_).load(std::memory_order_acquire);
    }
    return {at(position_) + word_bytes, std::min(bytes, until_end(position_) - word_bytes)};
  }
  void pop(std::span<const std::byte> frame) {
    position_ += record_bytes(frame.size());
    consumed().store(position_, std::memory_order_release);
  }
  // True each time that an eighth of the ring has been freed. A blocked writer has filled more than that.
  bool has_freed_much() {
    if (position_ - announced_ < capacity() / 8) return false;
    announced_ = position_;
    return true;
  }

 private:
  std::uint64_t position_ = 0;
  std::uint64_t announced_ = 0;
};

}  // namespace sidelane::core
