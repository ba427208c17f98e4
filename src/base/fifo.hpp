#pragma once

#include <cstddef>
#include <utility>
#include <vector>

namespace sidelane::core {

// A queue that, unlike std::deque, costs nothing while unused and stops allocating once it has grown.
template <class T>
class Fifo {
 public:
  [[nodiscard]] bool empty() const { return head_ == items_.size(); }
  [[nodiscard]] std::size_t size() const { return items_.size() - head_; }
  T& front() { return items_[head_]; }
  void push(T item) { items_.push_back(std::move(item)); }

  T pop() {
    T item = std::move(items_[head_++]);
    if (2 * head_ >= items_.size()) compact();
    return item;
  }

  void remove_if(const auto& condition) {
    compact();
    std::erase_if(items_, condition);
  }

  void clear() {
    items_.clear();
    head_ = 0;
  }

 private:
  void compact() {
    items_.erase(items_.begin(), items_.begin() + static_cast<std::ptrdiff_t>(head_));
    head_ = 0;
  }

  std::vector<T> items_;
  std::size_t head_ = 0;
};

}  // namespace sidelane::core
