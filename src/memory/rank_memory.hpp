// How an engine reaches its rank's buffers. The executor dereferences a rank's address only through this.
#pragma once

#include "memory/layout.hpp"

namespace sidelane::core {

class RankMemory {
 public:
  // A part of the stream as the engine's own memory, or null if it must be staged through read() and write().
  virtual std::byte* address(const Layout& buffer, std::uint64_t offset, std::uint64_t bytes) = 0;
  virtual void read(const Layout& buffer, std::uint64_t offset, std::span<std::byte> into) = 0;
  virtual void write(const Layout& buffer, std::uint64_t offset, std::span<const std::byte> from) = 0;

 protected:
  ~RankMemory() = default;
};

// For an engine in the rank's own process.
class LocalMemory final : public RankMemory {
 public:
  std::byte* address(const Layout& buffer, std::uint64_t offset, std::uint64_t bytes) override {
    return pointer_to(buffer.locate(offset, bytes).value_or(0));
  }
  void read(const Layout& buffer, std::uint64_t offset, std::span<std::byte> into) override {
    buffer.pack(offset, into);
  }
  void write(const Layout& buffer, std::uint64_t offset, std::span<const std::byte> from) override {
    buffer.unpack(offset, from);
  }
};

}  // namespace sidelane::core
