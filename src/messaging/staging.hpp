// A bounded pool of registered chunks, for data that the network cannot reach where it lies, or only
// at a higher price.
#pragma once

#include <map>
#include <vector>

#include "messaging/chunk_pool.hpp"
#include "messaging/message.hpp"

namespace sidelane::core {

// Senders and receivers each have one: were it shared, receivers could take all and wait for senders forever.
class StagingPool {
 public:
  // It has memory of its own, unless it is given a pool to draw on.
  StagingPool(Writer::Role role, ChunkPool* shared) : role_(role) {
    if (shared != nullptr) share_.emplace(*shared, chunks);
  }

  // How a message's bytes reach the network. If `direct`, from `address` and by `result`.
  enum class Way { direct, staged, frames };
  Way prepare(Message& message, const std::byte* address, Writer& writer, MessageUser& user,
              Registration& result);

  // `is_first`: the message has no other chunk.
  [[nodiscard]] bool exhausted(bool is_first = true) const {
    return share_ ? !share_->has_room(is_first) : free_.empty();
  }
  std::byte* take();
  void give_back(std::byte* chunk) {
    if (chunk != nullptr) share_ ? share_->give_back(chunk) : free_.push_back(chunk);
  }
  // For a chunk that was granted to a peer that is lost. In a daemon, what served that peer lives on.
  void abandon(std::byte* chunk) { share_&& chunk != nullptr ? share_->abandon() : give_back(chunk); }

  // Borrowed, and described from the chunk on.
  Registration registration_of(Writer& writer, const std::byte* chunk);

 private:
  static constexpr std::size_t chunks = 16;

  // Registers memory on its first use with this writer. Null if that is not possible.
  const Registration* find_registration(Writer& writer, std::span<const std::byte> memory);
  bool usable(Writer& writer);

  Writer::Role role_;
  std::optional<ChunkPool::Share> share_;
  const std::byte* tried_ = nullptr;  // a shared chunk, which stands for all in usable()
  Mapping memory_;
  std::map<std::pair<const Writer*, const std::byte*>, std::optional<Registration>> registrations_;
  std::vector<std::byte*> free_;
};

}  // namespace sidelane::core
