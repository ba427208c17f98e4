// Where the frames for one rank arrive from its host: at most eight rings, however many ranks write to them.
// The words at the heads of those rings are all that a poll reads, so a frame announces itself, and no flag
// has to cross between the cores beside it.
//
// On a host of up to nine ranks each writer has a ring to itself. On a larger one it locks a ring for one
// frame, and never waits for a lock: it takes another ring. A writer that stops or dies in a frame therefore
// holds one ring of one inbox, whose earlier frames are still read. The memory is the reader's, so a reader
// that stops holds up only the frames for itself.
//
// A writer changes rings only when the reader has handled all its frames in the old one. That keeps them in
// order.
#pragma once

#include <sys/types.h>

#include <bit>

#include "transport/shm/ring.hpp"

namespace sidelane::core {

// Each side stores, fences and then looks at what the other stores, so that at least one of them sees the
// other.
inline void store_load_fence() { std::atomic_thread_fence(std::memory_order_seq_cst); }

// A view. The memory starts zeroed.
class Inbox {
 public:
  static constexpr std::size_t most_rings = 8;

  // Its owner's.
  struct alignas(2 * Ring::line) Header {
    std::atomic<std::uint32_t> sleep;  // zero while the owner is awake, and another number for each sleep
    std::atomic<bool> is_disconnected;
    std::atomic<pid_t> process;
    std::atomic<std::uint64_t> identity_address;  // of a word by which a peer knows the process
  };

  static constexpr std::size_t ring_count(std::size_t ranks) {
    return std::clamp<std::size_t>(ranks - 1, 1, most_rings);
  }
  static constexpr std::size_t ring_capacity(std::size_t ranks) {
    return std::clamp(std::bit_floor(2 * MiB / ranks), 64 * KiB, 256 * KiB);
  }
  // Of all the inboxes of a host.
  static constexpr std::size_t bytes_for(std::size_t ranks) { return ranks * bytes_each(ranks); }

  Inbox(std::span<std::byte> all, std::size_t ranks, std::size_t owner)
      : memory_(all.data() + owner * bytes_each(ranks)), ranks_(ranks), owner_(owner) {}

  [[nodiscard]] Header& header() const { return *reinterpret_cast<Header*>(memory_); }
  [[nodiscard]] std::size_t rings() const { return ring_count(ranks_); }
  [[nodiscard]] std::span<std::byte> ring(std::size_t number) const {
    return {memory_ + head_bytes(ranks_) + number * ring_bytes(ranks_), ring_bytes(ranks_)};
  }
  [[nodiscard]] bool shares_rings() const { return ranks_ - 1 > most_rings; }
  // Counted from the owner, so that writers who are 1, 2 or 4 ranks away start in different rings.
  [[nodiscard]] std::size_t first_ring_of(std::size_t writer) const {
    return (writer + ranks_ - owner_ - 1) % ranks_ % rings();
  }

  // The set of writers that sleep until there is room. A writer enters it, fences and looks for room; the
  // owner makes room, fences and empties it. By release and acquire, it then finds the writer asleep too.
  void wait_for_room(std::size_t writer) const {
    waiters(writer / 64).fetch_or(std::uint64_t{1} << writer % 64, std::memory_order_release);
  }
  void take_waiters(const auto& wake) const {
    for (std::size_t first = 0; first < ranks_; first += 64) {
      if (waiters(first / 64).load(std::memory_order_relaxed) == 0) continue;
      for (std::uint64_t bits = waiters(first / 64).exchange(0, std::memory_order_acquire); bits != 0;
           bits &= bits - 1) {
        if (const std::size_t writer = first + std::countr_zero(bits); writer < ranks_) wake(writer);
      }
    }
  }

 private:
  static constexpr std::size_t head_bytes(std::size_t ranks) {
    return sizeof(Header) + round_up((ranks + 7) / 8, 2 * Ring::line);
  }
  static constexpr std::size_t ring_bytes(std::size_t ranks) {
    return Ring::header_bytes + ring_capacity(ranks);
  }
  static constexpr std::size_t bytes_each(std::size_t ranks) {
    return head_bytes(ranks) + ring_count(ranks) * ring_bytes(ranks);
  }

  [[nodiscard]] std::atomic_ref<std::uint64_t> waiters(std::size_t word) const {
    return std::atomic_ref(reinterpret_cast<std::uint64_t*>(memory_ + sizeof(Header))[word]);
  }

  std::byte* memory_;
  std::size_t ranks_;
  std::size_t owner_;
};

// One rank's way into another's inbox.
class InboxWriter {
 public:
  // Why the last reserve() gave no room.
  enum class Obstacle : std::uint8_t { none, full, locked };

  InboxWriter(Inbox inbox, std::size_t writer)
      : inbox_(inbox),
        number_(inbox.first_ring_of(writer)),
        ring_(inbox.ring(number_)),
        writer_(static_cast<std::uint32_t>(writer)),
        locks_(inbox.shares_rings()) {}

  [[nodiscard]] const Inbox& inbox() const { return inbox_; }

  std::byte* reserve(std::size_t bytes) {
    std::byte* room = reserve_here(bytes);
    return room != nullptr || !locks_ ? room : reserve_elsewhere(bytes);
  }
  void commit(std::size_t bytes) {
    end_ = ring_.commit(writer_, bytes);
    if (locks_) ring_.unlock();
  }
  void abandon() {
    ring_.abandon();
    if (locks_) ring_.unlock();
  }

  [[nodiscard]] Obstacle obstacle() const { return obstacle_; }
  // Whether the ring that was full still has no room for the frame. If so, the reader will free much of it.
  [[nodiscard]] bool is_still_full() const { return !ring_.has_room(wanted_); }

 private:
  std::byte* reserve_here(std::size_t bytes) {
    obstacle_ = Obstacle::locked;
    if (locks_ && !ring_.try_lock()) return nullptr;
    obstacle_ = Obstacle::none;
    if (std::byte* room = ring_.reserve(bytes)) return room;
    if (locks_) ring_.unlock();
    obstacle_ = Obstacle::full;
    wanted_ = bytes;
    return nullptr;
  }

  std::byte* reserve_elsewhere(std::size_t bytes) {
    if (ring_.consumed() < end_) return nullptr;
    end_ = 0;
    for (std::size_t tried = 1; tried < inbox_.rings(); ++tried) {
      number_ = (number_ + 1) % inbox_.rings();
      ring_ = RingWriter(inbox_.ring(number_));
      if (std::byte* room = reserve_here(bytes)) return room;
    }
    return nullptr;
  }

  Inbox inbox_;
  std::size_t number_;  // of the ring in use
  RingWriter ring_;
  std::uint64_t end_ = 0;  // of our last frame in it
  std::size_t wanted_ = 0;
  std::uint32_t writer_;
  bool locks_;
  Obstacle obstacle_ = Obstacle::none;
};

}  // namespace sidelane::core
