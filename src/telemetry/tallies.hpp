#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <span>

namespace sidelane::mpi {

// Sums of counts and times.
template <std::size_t size>
class Tallies {
 public:
  // For summing over ranks.
  std::span<std::uint64_t> counters() { return values_; }

  // Whether threads may add at the same time. A dozen atomic additions cost as much as a small collective.
  bool has_threads = true;

 protected:
  void add_at(std::size_t at, std::uint64_t amount) {
    if (!has_threads) {
      values_[at] += amount;
    } else if (amount > 0) {
      std::atomic_ref(values_[at]).fetch_add(amount, std::memory_order_relaxed);
    }
  }
  void add_at(std::size_t at, std::chrono::nanoseconds time) {
    add_at(at, static_cast<std::uint64_t>(std::max<std::int64_t>(time.count(), 0)));
  }
  [[nodiscard]] std::uint64_t get_at(std::size_t at) const { return values_[at]; }

 private:
  std::array<std::uint64_t, size> values_{};
};

}  // namespace sidelane::mpi
