#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "transport/transport.hpp"

namespace sidelane::core {

// Values that a peer names by Token: a slot, and a sequence number that tells a stale token from a current
// one.
template <class T>
class SlotTable {
 public:
  Token insert(T value) {
    if (free_.empty()) {
      if (slots_.size() > slot_mask) throw std::bad_alloc();
      free_.push_back(static_cast<std::uint32_t>(slots_.size()));
      slots_.push_back({Token{free_.back()}, std::nullopt});
    }
    Slot& slot = slots_[free_.back()];
    free_.pop_back();
    slot.value.emplace(std::move(value));
    return slot.token;
  }

  T* find(Token token) {
    const std::uint32_t at = static_cast<std::uint32_t>(token) & slot_mask;
    return at < slots_.size() && slots_[at].token == token && slots_[at].value ? &*slots_[at].value : nullptr;
  }

  void erase(Token token) {
    const std::uint32_t at = static_cast<std::uint32_t>(token) & slot_mask;
    slots_[at].value.reset();
    slots_[at].token = Token{static_cast<std::uint32_t>(token) + slot_mask + 1};  // wraps
    free_.push_back(at);
  }

  [[nodiscard]] bool empty() const { return free_.size() == slots_.size(); }

  // `visit` may erase.
  void for_each(const auto& visit) {
    for (Slot& slot : slots_) {
      if (slot.value) visit(Token{slot.token}, *slot.value);
    }
  }

 private:
  static constexpr std::uint32_t slot_mask = (1U << 24) - 1;
  struct Slot {
    Token token;
    std::optional<T> value;
  };

  std::deque<Slot> slots_;
  std::vector<std::uint32_t> free_;
};

}  // namespace sidelane::core
