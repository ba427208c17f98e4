// Hashes that are the same in every process and on every architecture. Not cryptographic.
#pragma once

#include <cstdint>
#include <string_view>

namespace sidelane::core {

// SplitMix64's output function: a bijection, so distinct inputs stay distinct.
constexpr std::uint64_t scramble(std::uint64_t x) {
  x += 0x9e3779b97f4a7c15;
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

constexpr std::uint64_t hash_pair(std::uint64_t first, std::uint64_t second) {
  return scramble(scramble(first) + second);
}

constexpr std::uint64_t hash_text(std::string_view text) {
  std::uint64_t hash = 0;
  for (const char letter : text) hash = hash_pair(hash, static_cast<unsigned char>(letter));
  return hash;
}

}  // namespace sidelane::core
