// A bounded pool of registered chunks, for data that the network cannot reach where it lies, or only
// at a higher price.
#pragma once

#include <map>
#include <vector>

#include "messaging/message.hpp"

namespace sidelane::core {

// Senders and receivers each have one: were it shared, receivers could take all and wait for senders forever.
class StagingPool {
 public:
  static constexpr std::uint64_t chunk_bytes = 256 * KiB;

  explicit StagingPool(Writer::Role role) : role_(role) {}

  // How a message's bytes reach the network. If `direct`, from `address` and by `result`.
  enum class Way { direct, staged, frames };
  Way prepare(Message& message, const std::byte* address, Writer& writer, MessageUser& user,
              Registration& result);

  [[nodiscard]] bool exhausted() const { return free_.empty(); }
  std::byte* take() {
    std::byte* chunk = free_.back();
    free_.pop_back();
    return chunk;
  }
  void give_back(std::byte* chunk) {
    if (chunk != nullptr) free_.push_back(chunk);
  }

  [[nodiscard]] void* descriptor(const Writer& writer) const {
    return registrations_.at(&writer)->descriptor;
  }
  [[nodiscard]] RemoteMemory remote(const Writer& writer, const std::byte* chunk) const {
    return registrations_.at(&writer)->remote.advanced(static_cast<std::uint64_t>(chunk - memory_.data()));
  }

 private:
  static constexpr std::size_t chunks = 16;

  // Registers the pool on its first use with this writer. False if that is not possible.
  bool usable(Writer& writer, MessageUser& user) {
    if (memory_.size() == 0) {
      memory_ = Mapping(chunks * chunk_bytes);
      user.keep_registered(memory_.span());
      for (std::size_t i = chunks; i-- > 0;) free_.push_back(memory_.data() + i * chunk_bytes);
    }
    const auto [entry, is_new] = registrations_.try_emplace(&writer);
    if (is_new && !writer.register_memory(memory_.span(), role_, entry->second.emplace()))
      entry->second.reset();
    return entry->second.has_value();
  }

  Writer::Role role_;
  Mapping memory_;
  std::map<const Writer*, std::optional<Registration>> registrations_;
  std::vector<std::byte*> free_;
};

}  // namespace sidelane::core
