// A queue of frames in shared memory, with one reader and one writer at a time.
//
// Each record starts on a cache line with a word that is zero until the record is whole, so a small frame
// reaches the reader in one line. The writer zeroes the next record's word before it publishes this one, and
// the release of that store covers the frame and the zero. The reader's release of `consumed`, which a writer
// acquires, keeps its reads of a frame before the writes of the next lap.
//
// The writers' state lies in the ring too, on lines that the reader never touches, so it stays in the cache
// of a writer that has the ring to itself. The lock's release and acquire hand it on, with all that earlier
// writers have learnt. Any process of the job can write anywhere here, so every position and length is forced
// into the ring before it is used.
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
  static constexpr std::uint64_t line = 64;
  // Two lines for the reader and two for the writers, since processors fetch them in pairs.
  static constexpr std::size_t header_bytes = 4 * line;

  // `memory` starts zeroed; its size less header_bytes is a power of two.
  explicit Ring(std::span<std::byte> memory)
      : memory_(memory.data()), capacity_(memory.size() - header_bytes) {}

 protected:
  using Word = std::atomic_ref<std::uint64_t>;
  enum class Field : std::uint8_t { consumed, lock = 16, position, known_consumed, cleared_until };
  static constexpr std::uint64_t word_bytes = sizeof(std::uint64_t);
  static constexpr std::uint64_t skip_to_start = ~std::uint64_t{0};

  static constexpr std::uint64_t record_bytes(std::size_t frame) {
    return round_up(word_bytes + frame, line);
  }
  [[nodiscard]] std::byte* at(std::uint64_t position) const {
    return memory_ + header_bytes + (position & (capacity_ - 1));
  }
  // The writer's number in its upper half, and the frame's length in the lower.
  [[nodiscard]] Word word(std::uint64_t position) const {
    return Word(*reinterpret_cast<std::uint64_t*>(at(position)));
  }
  [[nodiscard]] Word field(Field which) const {
    return Word(reinterpret_cast<std::uint64_t*>(memory_)[static_cast<std::size_t>(which)]);
  }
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

  // A ring with several writers is locked from before reserve() until after commit() or abandon().
  [[nodiscard]] bool try_lock() const {
    return load(Field::lock) == 0 && field(Field::lock).exchange(1, std::memory_order_acquire) == 0;
  }
  void unlock() const { field(Field::lock).store(0, std::memory_order_release); }

  // Frames hold at least a byte, and at most a quarter of the ring and a line. Null if there is no room.
  [[nodiscard]] std::byte* reserve(std::size_t bytes) const {
    std::uint64_t start = position();
    const std::uint64_t record = record_bytes(bytes);
    if (!fits(start, record, load(Field::known_consumed))) {
      const std::uint64_t now = consumed();
      if (!fits(start, record, now)) return nullptr;
      store(Field::known_consumed, now);
    }
    if (const std::uint64_t rest = until_end(start); rest < record) {
      clear_after(start, rest);
      start = publish(start, skip_to_start, rest);
    }
    clear_after(start, record);
    return at(start) + word_bytes;
  }
  // Returns the position of the frame's end.
  [[nodiscard]] std::uint64_t commit(std::uint32_t writer, std::size_t bytes) const {
    return publish(position(), std::uint64_t{writer} << 32 | bytes, record_bytes(bytes));
  }
  // In place of commit(). The part of the frame that was written lies where later records will start.
  void abandon() const { store(Field::cleared_until, 0); }

  // Neither needs the lock.
  [[nodiscard]] std::uint64_t consumed() const {
    return field(Field::consumed).load(std::memory_order_acquire);
  }
  [[nodiscard]] bool has_room(std::size_t bytes) const {
    const std::uint64_t now = consumed();  // first, so that the position is not behind it
    return fits(position(), record_bytes(bytes), now);
  }

 private:
  [[nodiscard]] std::uint64_t load(Field which) const { return field(which).load(std::memory_order_relaxed); }
  void store(Field which, std::uint64_t value) const { field(which).store(value, std::memory_order_relaxed); }
  [[nodiscard]] std::uint64_t position() const { return load(Field::position) & ~(line - 1); }

  [[nodiscard]] bool fits(std::uint64_t start, std::uint64_t record, std::uint64_t free_until) const {
    const std::uint64_t skipped = until_end(start) < record ? until_end(start) : 0;
    return start + skipped + record + line - free_until <= capacity();
  }

  // Before the frame is written, so that its stores reach the line that the reader polls in one go. After a
  // small frame, several lines are cleared at once, which spares the next ones a second line to fetch.
  void clear_after(std::uint64_t start, std::uint64_t length) const {
    constexpr std::uint64_t ahead = 16 * line;
    const std::uint64_t next = start + length;
    if (next < load(Field::cleared_until)) return;
    const std::uint64_t bytes =
        std::min(length <= 2 * line ? ahead : line, load(Field::known_consumed) + capacity() - next);
    for (std::uint64_t done = 0; done < bytes; done += line)
      word(next + done).store(0, std::memory_order_relaxed);
    store(Field::cleared_until, next + bytes);
  }

  [[nodiscard]] std::uint64_t publish(std::uint64_t start, std::uint64_t value, std::uint64_t length) const {
    store(Field::position, start + length);
    word(start).store(value, std::memory_order_release);
    return start + length;
  }
};

class RingReader : Ring {
 public:
  struct Record {
    explicit operator bool() const { return frame.data() != nullptr; }

    std::uint32_t writer = 0;  // as it claims
    std::span<const std::byte> frame;
  };

  using Ring::Ring;

  // The oldest record, if there is one.
  Record peek() {
    std::uint64_t value = word(position_).load(std::memory_order_acquire);
    if (value == skip_to_start) {
      position_ += until_end(position_);
      value = word(position_).load(std::memory_order_acquire);
    }
    if (value == 0) return {};
    const std::uint64_t bytes = std::min(value & 0xffff'ffff, until_end(position_) - word_bytes);
    return {static_cast<std::uint32_t>(value >> 32), {at(position_) + word_bytes, bytes}};
  }
  void pop(const Record& record) {
    position_ += record_bytes(record.frame.size());
    field(Field::consumed).store(position_, std::memory_order_release);
  }
  // True each time that an eighth of the ring has been freed. A ring without room holds more than that.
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
