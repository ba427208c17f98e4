// Many allocations from a few of the engine's shared buffers, so that a small one costs no system call, no
// mapping in a peer and no registration. Any thread may call.
#pragma once

#include <map>
#include <set>

#include "engine/progress_driver.hpp"

namespace sidelane::core {

class Arena {
 public:
  // Aligned to a pair of cache lines. Null if the engine has no more shared memory.
  void* allocate(ProgressDriver& engine, std::size_t bytes) noexcept;
  // False if the memory is not the arena's. `engine` is null once that has closed.
  bool free(ProgressDriver* engine, void* memory);

 private:
  using FreeBlock = std::pair<std::size_t, std::byte*>;

  void add_extent(ProgressDriver& engine, std::size_t bytes);
  void add_free(std::byte* start, std::size_t bytes);
  std::size_t take_free(std::byte* start);

  std::mutex mutex_;
  std::map<std::byte*, Mapping> extents_;
  std::size_t total_bytes_ = 0;
  std::map<std::byte*, std::size_t> used_;
  std::map<std::byte*, std::size_t> free_;  // no block spans two extents
  std::set<FreeBlock> free_by_size_;
};

}  // namespace sidelane::core
