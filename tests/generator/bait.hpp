// Takes up the memory that has just been freed, so that a write through a stale pointer shows.
#pragma once

#include <algorithm>
#include <vector>

#include "verdict.hpp"

namespace generator {

class Bait {
 public:
  // The large blocks go first, and the small ones fill what is left between them.
  Bait() {
    for (std::size_t bytes = 1 << 20; bytes >= 16; bytes = bytes * 7 / 8)
      for (int copy = 0; copy < 2; ++copy) blocks_.emplace_back(bytes, filling);
  }
  Bait(const Bait&) = delete;
  Bait& operator=(const Bait&) = delete;
  ~Bait() {
    for (const std::vector<char>& block : blocks_)
      if (std::any_of(block.begin(), block.end(), [](char byte) { return byte != filling; }))
        fail("the call has written into other memory of the program");
  }

 private:
  static constexpr char filling = 0x3c;
  std::vector<std::vector<char>> blocks_;
};

}  // namespace generator
