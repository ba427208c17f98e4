// The flags that one rank has for one team, in its host's shared memory. Only that rank writes them, and each
// group of them has its own pair of cache lines, since processors fetch lines in pairs.
#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <limits>
#include <optional>

#include "base/system.hpp"
#include "engine/signature.hpp"

namespace sidelane::core {

inline constexpr std::size_t line_pair_bytes = 128;
// How many steps a rank may publish before its readers have taken the first.
inline constexpr std::size_t slot_count = 8;
inline constexpr std::size_t slot_chunk_bytes = 32 * KiB;

// An address in the host's segment, in pairs of lines.
enum class Place : std::uint32_t { none };

// A value that belongs to one call, under a sequence lock whose counter is the call's number. A reader that
// sees any word of a newer value also sees, by acquire and release, the zero that was stored before it.
template <class T>
class PerCall {
 public:
  void write(std::uint64_t call, const T& value) {
    call_.store(0, std::memory_order_relaxed);
    const auto words = std::bit_cast<std::array<std::uint64_t, word_count>>(value);
    for (std::size_t i = 0; i < word_count; ++i) words_[i].store(words[i], std::memory_order_release);
    call_.store(call, std::memory_order_release);
  }

  [[nodiscard]] std::uint64_t call() const { return call_.load(std::memory_order_acquire); }
  [[nodiscard]] std::optional<T> read(std::uint64_t wanted) const {
    if (call() != wanted) return std::nullopt;
    std::array<std::uint64_t, word_count> words{};
    for (std::size_t i = 0; i < word_count; ++i) words[i] = words_[i].load(std::memory_order_acquire);
    return call() == wanted ? std::optional(std::bit_cast<T>(words)) : std::nullopt;
  }

 private:
  static constexpr std::size_t word_count = sizeof(T) / sizeof(std::uint64_t);

  std::atomic<std::uint64_t> call_;
  std::array<std::atomic<std::uint64_t>, word_count> words_;
};

// One published step. A small payload is in the flag's own lines, and a larger one in the slot's chunk.
struct alignas(line_pair_bytes) Slot {
  std::atomic<std::uint64_t> call;
  std::atomic<std::uint32_t> step;
  std::atomic<std::uint16_t> bytes;
  std::atomic<std::uint16_t> history;  // a hash of the signatures of all earlier calls
  std::array<std::atomic<std::uint64_t>, 2> signature;
  std::array<std::byte, 96> payload;
};
static_assert(sizeof(Slot) == line_pair_bytes);
static_assert(slot_chunk_bytes <= std::numeric_limits<decltype(Slot::bytes)::value_type>::max());

struct CallFailure {
  std::int64_t status;
  std::array<char, 440> text;
};

// Zeroed memory is its initial state. Calls are numbered from 1.
struct ControlBlock {
  static constexpr std::uint64_t finished = ~std::uint64_t{0};  // as a position

  std::array<Slot, slot_count> slots;
  // How far the rank has read, which tells a writer when it may use a slot again.
  alignas(line_pair_bytes) std::atomic<std::uint64_t> call;
  std::atomic<std::uint64_t> position;

  // The rest is read only by a rank that has waited for long.
  alignas(line_pair_bytes) std::array<PerCall<Signature>, 8> recent_calls;
  std::atomic<std::uint64_t> heartbeat;
  std::atomic<bool> is_between_hosts;
  // These lines are seldom written, so a reader has a chunk's place at hand before the slot's line arrives.
  alignas(line_pair_bytes) std::array<Place, slot_count> chunks;
  std::atomic<Place> backlog;  // its newest chunk, and the last call in that
  std::atomic<std::uint64_t> backlog_call;
  // The one word with several writers: the first rank's names the last stall that any has reported.
  std::atomic<std::uint64_t> reported;
  PerCall<CallFailure> failure;
};
static_assert(std::atomic<std::uint64_t>::is_always_lock_free);

}  // namespace sidelane::core
