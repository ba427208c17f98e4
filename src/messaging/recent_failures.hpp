// Why contexts that are not open have failed: to answer frames that come late, and to fail at once a context
// that a peer aborted before it began here. The space is bounded, and the oldest failure makes way.
#pragma once

#include <unordered_map>

#include "base/fifo.hpp"
#include "messaging/message.hpp"

namespace sidelane::core {

class RecentFailures {
 public:
  static constexpr std::size_t capacity = 4096;

  // The first error of a context stays.
  void add(ContextId id, const Error& error) {
    if (!errors_.try_emplace(id, error).second) return;
    order_.push(id);
    if (order_.size() > capacity) errors_.erase(order_.pop());
  }

  [[nodiscard]] const Error* find(ContextId id) const {
    const auto found = errors_.empty() ? errors_.end() : errors_.find(id);
    return found == errors_.end() ? nullptr : &found->second;
  }

 private:
  std::unordered_map<ContextId, Error> errors_;
  Fifo<ContextId> order_;
};

}  // namespace sidelane::core
