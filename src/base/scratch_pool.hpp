// Keeps the working space of recent calls, so that a repeated call neither allocates nor faults pages in. Any
// thread may call.
#pragma once

#include <algorithm>
#include <mutex>
#include <vector>

#include "base/system.hpp"

namespace sidelane::core {

// Zeroed at first, so that no fault can send what the heap has held.
class Scratch {
 public:
  Scratch() = default;
  explicit Scratch(std::size_t bytes)
      : small_(bytes < least_mapped ? bytes : 0), large_(bytes < least_mapped ? Mapping() : Mapping(bytes)) {}

  [[nodiscard]] std::byte* data() const {
    return is_large() ? large_.data() : const_cast<std::byte*>(small_.data());
  }
  [[nodiscard]] std::size_t size() const { return small_.size() + large_.size(); }
  [[nodiscard]] bool is_large() const { return small_.empty(); }

 private:
  static constexpr std::size_t least_mapped = 128 * KiB;  // malloc might not return it to the system

  std::vector<std::byte> small_;
  Mapping large_;
};

class ScratchPool {
 public:
  Scratch take(std::uint64_t bytes) {
    if (bytes == 0) return {};
    const auto fits = [&](const Kept& kept) {
      return kept.scratch.size() >= bytes && kept.scratch.size() / 4 <= bytes;
    };
    std::unique_lock lock(mutex_);
    const auto found = std::find_if(kept_.rbegin(), kept_.rend(), fits);
    if (found == kept_.rend()) return lock.unlock(), Scratch(bytes);
    Scratch scratch = std::move(found->scratch);
    kept_.erase(std::next(found).base());
    kept_bytes_ -= scratch.size();
    return scratch;
  }

  void give_back(Scratch scratch) {
    if (scratch.size() == 0) return;
    const Clock::time_point expires = scratch.is_large() ? Clock::now() + kept_for : Clock::time_point::max();
    const std::lock_guard lock(mutex_);
    kept_bytes_ += scratch.size();
    kept_.push_back({std::move(scratch), expires});
    while (kept_.size() > most_kept || kept_bytes_ > most_bytes) {
      kept_bytes_ -= kept_.front().scratch.size();
      kept_.erase(kept_.begin());
    }
  }

  // Frees large spaces that have lain unused, and by default all.
  void trim(Clock::time_point now = Clock::time_point::max()) {
    const std::lock_guard lock(mutex_);
    std::erase_if(kept_, [&](const Kept& kept) {
      if (kept.expires <= now) kept_bytes_ -= kept.scratch.size();
      return kept.expires <= now;
    });
  }

  // For a pool that only one thread uses.
  [[nodiscard]] std::uint64_t kept_bytes() const { return kept_bytes_; }

 private:
  struct Kept {
    Scratch scratch;
    Clock::time_point expires;
  };

  static constexpr std::size_t most_kept = 32;
  static constexpr std::uint64_t most_bytes = 256 * MiB;
  static constexpr Clock::duration kept_for = std::chrono::milliseconds(250);

  std::mutex mutex_;
  std::vector<Kept> kept_;
  std::uint64_t kept_bytes_ = 0;
};

// For the length of a scope.
class BorrowedScratch : public Scratch {
 public:
  BorrowedScratch(ScratchPool& pool, std::size_t bytes) : Scratch(pool.take(bytes)), pool_(pool) {}
  BorrowedScratch(const BorrowedScratch&) = delete;
  ~BorrowedScratch() { pool_.give_back(std::move(*this)); }

 private:
  ScratchPool& pool_;
};

}  // namespace sidelane::core
