#pragma once

#include <algorithm>
#include <vector>

#include "engine/executor/execution.hpp"

namespace sidelane::core {

// Keeps the scratch space of recent operations, so that a repeated call allocates nothing.
class ScratchPool {
 public:
  Scratch take(std::uint64_t bytes) {
    if (bytes == 0) return {};
    const auto fits = [&](const Scratch& kept) { return kept.bytes >= bytes && kept.bytes / 4 <= bytes; };
    const auto found = std::find_if(kept_.rbegin(), kept_.rend(), fits);
    if (found == kept_.rend()) return allocate(bytes);
    Scratch scratch = std::move(*found);
    kept_.erase(std::next(found).base());
    kept_bytes_ -= scratch.bytes;
    return scratch;
  }

  void give_back(Scratch scratch) {
    if (scratch.bytes == 0) return;
    kept_bytes_ += scratch.bytes;
    kept_.push_back(std::move(scratch));
    while (kept_.size() > most_kept || kept_bytes_ > most_bytes) {
      kept_bytes_ -= kept_.front().bytes;
      kept_.erase(kept_.begin());
    }
  }

  [[nodiscard]] std::uint64_t kept_bytes() const { return kept_bytes_; }

 private:
  // Zeroed, so that no fault can send what the heap has held. A pool serves one rank.
  static Scratch allocate(std::uint64_t bytes) {
    Scratch scratch{{static_cast<std::byte*>(std::calloc(bytes, 1)), {}}, bytes};
    if (!scratch.memory) throw std::bad_alloc();
    return scratch;
  }

  static constexpr std::size_t most_kept = 32;
  static constexpr std::uint64_t most_bytes = 256 * MiB;

  std::vector<Scratch> kept_;
  std::uint64_t kept_bytes_ = 0;
};

}  // namespace sidelane::core
