// How an engine reaches its rank's buffers. The executor dereferences a rank's address only through this.
#pragma once

#include "engine/operation.hpp"
#include "messaging/message.hpp"

namespace sidelane::core {

// Where the memory is another process's, a transfer may throw. The executor may then only be destroyed,
// and so sends nothing that it has not read.
class RankMemory {
 public:
  // The range as the engine's own memory, or null if it must be staged through read() and write().
  virtual std::byte* address(const Operation& operation, Range range) = 0;
  virtual void read(const Operation& operation, Range range, std::byte* into) = 0;
  virtual void write(const Operation& operation, Range range, const std::byte* from) = 0;

  // How much to stage at a time.
  [[nodiscard]] virtual std::uint64_t stride() const = 0;

  // A remote buffer takes a round trip to reach. It has no address, and is moved only by the following.
  [[nodiscard]] virtual bool is_remote(const Operation& /*operation*/, Space /*space*/) const {
    return false;
  }
  // From the start of a chunk, or to it. poll() calls `done`, and a write has landed by then.
  virtual void start_read(const Operation& /*operation*/, Range /*range*/, std::byte* /*chunk*/,
                          Continuation&& /*done*/) {}
  virtual void start_write(const Operation& /*operation*/, Range /*range*/, std::byte* /*chunk*/,
                           Continuation&& /*done*/) {}
  // Returns whether anything happened.
  virtual bool poll() { return false; }

 protected:
  ~RankMemory() = default;
};

// For an engine in the rank's own process.
class LocalMemory final : public RankMemory {
 public:
  std::byte* address(const Operation& operation, Range range) override {
    return pointer_to(buffer(operation, range).locate(range.offset, range.bytes).value_or(0));
  }
  void read(const Operation& operation, Range range, std::byte* into) override {
    buffer(operation, range).pack(range.offset, {into, range.bytes});
  }
  void write(const Operation& operation, Range range, const std::byte* from) override {
    buffer(operation, range).unpack(range.offset, {from, range.bytes});
  }
  [[nodiscard]] std::uint64_t stride() const override { return 32 * KiB; }  // stays in cache

 private:
  static const Layout& buffer(const Operation& operation, Range range) {
    return range.space == Space::send ? operation.send : operation.receive;
  }
};

}  // namespace sidelane::core
