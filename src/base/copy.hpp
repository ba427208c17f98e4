#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace sidelane::core {

// memcpy() for a program's data.
//
// From 2 KiB up to the size of the level 2 cache, glibc uses REP MOVSB. On AMD's Zen 3 and later that takes
// over ten times as long if the target lies 1 to 31 bytes further into its page than the source (glibc bug
// 30994). malloc() places two arrays of a power of two just so. Shorter pieces go through vector registers.
inline void copy_bytes(std::byte* to, const std::byte* from, std::size_t bytes) {
  constexpr std::size_t piece = 2048;
  constexpr std::size_t largest_cache = std::size_t{1} << 20;
  const std::size_t ahead =
      (reinterpret_cast<std::uintptr_t>(to) - reinterpret_cast<std::uintptr_t>(from)) % 4096;
  if (bytes <= piece || bytes > largest_cache || ahead == 0 || ahead >= 32) [[likely]] {
    std::memcpy(to, from, bytes);
    return;
  }
  // GCC would turn a memcpy() of a bounded size into REP MOVS itself.
  for (std::size_t at = 0; at < bytes; at += piece)
    std::memmove(to + at, from + at, std::min(piece, bytes - at));
}

}  // namespace sidelane::core
