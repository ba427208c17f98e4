// Staging memory that the ranks of one of a daemon's workers share.
#pragma once

#include <atomic>
#include <map>
#include <vector>

#include "base/system.hpp"

namespace sidelane::core {

inline constexpr std::uint64_t chunk_bytes = 256 * KiB;

// It grows on demand and never shrinks, so a chunk is registered once, and a late transfer finds it mapped.
class ChunkPool {
 public:
  // One user's part of the pool. A stopped rank keeps only its own shares waiting.
  class Share {
   public:
    Share(ChunkPool& pool, std::size_t most) : pool_(pool), most_(most) {}
    Share(const Share&) = delete;
    // On any thread. What it still has is abandoned.
    ~Share() { pool_.in_use_ -= held_; }

    // While the pool is crowded, only a transfer's first chunk is granted, and only a few of those.
    [[nodiscard]] bool has_room(bool is_first) const {
      return held_ < most_ && (pool_.in_use_ < crowded_from || (is_first && held_ < always_granted));
    }
    std::byte* take() {
      if (pool_.free_.empty()) pool_.grow();
      std::byte* chunk = pool_.free_.back();
      pool_.free_.pop_back();
      ++held_;
      ++pool_.in_use_;
      return chunk;
    }
    void give_back(std::byte* chunk) {
      pool_.free_.push_back(chunk);
      abandon();
    }
    // For a chunk that a transfer may yet write to. Nobody gets it again.
    void abandon() {
      --held_;
      --pool_.in_use_;
    }

   private:
    ChunkPool& pool_;
    std::size_t most_;
    std::size_t held_ = 0;
  };

  [[nodiscard]] bool is_chunk(std::span<const std::byte> memory) const {
    return memory.size() == chunk_bytes && chunks_.contains(memory.data());
  }
  [[nodiscard]] std::size_t in_use() const { return in_use_; }

 private:
  void grow() {
    Mapping chunk(chunk_bytes);
    std::byte* start = chunk.data();
    chunks_.emplace(start, std::move(chunk));
    free_.push_back(start);
  }

  static constexpr std::size_t crowded_from = 64;
  static constexpr std::size_t always_granted = 2;

  std::map<const std::byte*, Mapping> chunks_;
  std::vector<std::byte*> free_;
  std::atomic<std::size_t> in_use_ = 0;
};

}  // namespace sidelane::core
