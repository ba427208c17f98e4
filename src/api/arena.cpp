#include "api/arena.hpp"

#include <sys/mman.h>

#include <algorithm>

namespace sidelane::core {
namespace {

constexpr std::size_t alignment = 128;
constexpr std::size_t smallest_extent = 256 * KiB;
constexpr std::size_t largest_shared_extent = 32 * MiB;  // a larger allocation has one of its own
constexpr std::size_t most_kept_unused = 64 * MiB;

}  // namespace

void Arena::add_free(std::byte* start, std::size_t bytes) {
  free_.emplace(start, bytes);
  free_by_size_.emplace(bytes, start);
}

std::size_t Arena::take_free(std::byte* start) {
  const std::size_t bytes = free_.extract(start).mapped();
  free_by_size_.erase({bytes, start});
  return bytes;
}

// Each is as large as all earlier ones together, so there are few.
void Arena::add_extent(ProgressDriver& engine, std::size_t bytes) {
  Mapping extent =
      engine.allocate(std::max(bytes, std::clamp(total_bytes_, smallest_extent, largest_shared_extent)));
  total_bytes_ += extent.size();
  add_free(extent.data(), extent.size());
  extents_.emplace(extent.data(), std::move(extent));
}

void* Arena::allocate(ProgressDriver& engine, std::size_t bytes) noexcept try {
  bytes = round_up(bytes, alignment);
  const std::lock_guard lock(mutex_);
  const auto best_fit = [&] { return free_by_size_.lower_bound({bytes, nullptr}); };
  if (best_fit() == free_by_size_.end()) add_extent(engine, bytes);
  std::byte* start = best_fit()->second;
  if (const std::size_t rest = take_free(start) - bytes; rest > 0) add_free(start + bytes, rest);
  used_.emplace(start, bytes);
  return start;
} catch (const std::exception&) {
  return nullptr;
}

bool Arena::free(ProgressDriver* engine, void* memory) {
  const std::lock_guard lock(mutex_);
  const auto block = used_.extract(static_cast<std::byte*>(memory));
  if (!block) return false;
  const auto extent = std::prev(extents_.upper_bound(block.key()));
  const std::span<std::byte> whole = extent->second.span();
  std::byte* start = block.key();
  std::byte* end = start + block.mapped();
  if (end != whole.data() + whole.size() && free_.contains(end)) end += take_free(end);
  if (auto before = free_.lower_bound(start); start != whole.data() && before != free_.begin()) {
    --before;
    if (before->first + before->second == start) take_free(start = before->first);
  }

  if (start != whole.data() || end != whole.data() + whole.size() || total_bytes_ <= most_kept_unused) {
    add_free(start, end - start);
    return true;
  }
  if (engine != nullptr) engine->forget(extent->second);
  madvise(whole.data(), whole.size(), MADV_REMOVE);  // shared pages outlive their mappings
  total_bytes_ -= whole.size();
  extents_.erase(extent);
  return true;
}

}  // namespace sidelane::core
