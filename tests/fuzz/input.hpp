// A fuzzer's bytes, taken as the choices that a target makes. Zeros follow the end.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace sidelane::test {

class FuzzInput {
 public:
  FuzzInput(const std::uint8_t* data, std::size_t size) : rest_(data, size) {}

  std::uint8_t byte() {
    if (rest_.empty()) return 0;
    const std::uint8_t first = rest_[0];
    rest_ = rest_.subspan(1);
    return first;
  }
  int below(std::size_t limit) { return static_cast<int>(byte() % limit); }
  // Mostly small, and now and then near any power of two.
  std::uint64_t number() {
    const std::uint8_t first = byte();
    return first < 192 ? first
                       : (std::uint64_t{1} << (first - 192)) + static_cast<std::uint64_t>(below(3) - 1);
  }
  // Changes a few bytes, or none.
  void damage(std::span<std::byte> bytes) {
    for (int count = below(4); count > 0 && !bytes.empty(); --count) {
      const std::size_t position = byte() * 256U;
      std::byte& victim = bytes[(position + byte()) % bytes.size()];
      victim = std::byte{byte()};
    }
  }

 private:
  std::span<const std::uint8_t> rest_;
};

}  // namespace sidelane::test
