#pragma once

#include <vector>

#include "base/system.hpp"

namespace sidelane::core {

// Working space of the calling thread. It is kept between calls unless it is very large, so that a repeated
// call neither allocates nor faults pages in.
class ThreadScratch {
 public:
  explicit ThreadScratch(std::size_t bytes) {
    if (bytes == 0) return;
    if (!kept().empty()) {
      memory_ = std::move(kept().back());
      kept().pop_back();
    }
    if (memory_.size() < bytes) memory_ = Mapping(round_up(bytes, 64 * KiB));
  }
  ThreadScratch(const ThreadScratch&) = delete;
  ~ThreadScratch() {
    if (memory_.size() > 0 && memory_.size() <= 32 * MiB) kept().push_back(std::move(memory_));
  }

  [[nodiscard]] std::byte* data() const { return memory_.data(); }

 private:
  static std::vector<Mapping>& kept() {
    thread_local std::vector<Mapping> mappings;
    return mappings;
  }

  Mapping memory_;
};

}  // namespace sidelane::core
