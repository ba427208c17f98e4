#pragma once

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <optional>
#include <span>
#include <vector>

namespace sidelane::core {

// A view of distinct ranks. Those that ascend in equal strides need no table, so a regular team costs the
// same at any size.
template <class Rank>
class RankSpan {
 public:
  class Iterator;

  RankSpan() = default;
  RankSpan(std::span<const Rank> table) : table_(table.data()), size_(static_cast<int>(table.size())) {}
  RankSpan(const std::vector<Rank>& table) : RankSpan(std::span(table)) {}
  // `stride` is positive.
  static RankSpan strided(int first, int stride, int size) {
    RankSpan ranks;
    ranks.first_ = first;
    ranks.stride_ = size > 1 ? stride : 1;
    ranks.size_ = size;
    return ranks;
  }

  [[nodiscard]] std::size_t size() const { return static_cast<std::size_t>(size_); }
  [[nodiscard]] bool empty() const { return size_ == 0; }
  Rank operator[](std::size_t position) const {
    return table_ != nullptr ? table_[position] : Rank{first_ + static_cast<int>(position) * stride_};
  }
  [[nodiscard]] Rank front() const { return (*this)[0]; }
  [[nodiscard]] Iterator begin() const { return {*this, 0}; }
  [[nodiscard]] Iterator end() const { return {*this, size()}; }

  // Nothing if there is a table.
  [[nodiscard]] std::optional<int> stride() const {
    return table_ == nullptr ? std::optional(stride_) : std::nullopt;
  }
  // The same ranks, without the table if they can do without.
  [[nodiscard]] RankSpan compacted() const {
    if (table_ == nullptr || empty()) return *this;
    const int stride = size_ > 1 ? static_cast<int>(table_[1]) - static_cast<int>(table_[0]) : 1;
    for (int i = 1; i < size_; ++i) {
      if (stride <= 0 || static_cast<int>(table_[i]) - static_cast<int>(table_[i - 1]) != stride)
        return *this;
    }
    return strided(static_cast<int>(table_[0]), stride, size_);
  }
  [[nodiscard]] RankSpan subspan(std::size_t first, std::size_t count) const {
    if (table_ != nullptr) return std::span(table_ + first, count);
    return strided(static_cast<int>((*this)[first]), stride_, static_cast<int>(count));
  }

  [[nodiscard]] std::optional<int> position(Rank rank) const {
    const int distance = static_cast<int>(rank) - first_;
    const auto found =
        table_ != nullptr ? std::find(table_, table_ + size_, rank) - table_ : distance / stride_;
    if (found < 0 || found >= size_ || (*this)[found] != rank) return std::nullopt;
    return static_cast<int>(found);
  }

 private:
  const Rank* table_ = nullptr;
  int first_ = 0;
  int stride_ = 1;
  int size_ = 0;
};

template <class Rank>
class RankSpan<Rank>::Iterator {
 public:
  // NOLINTBEGIN(readability-identifier-naming): the standard library's names
  using iterator_category = std::input_iterator_tag;
  using value_type = Rank;
  using difference_type = std::ptrdiff_t;
  using pointer = void;
  using reference = Rank;
  // NOLINTEND(readability-identifier-naming)

  Iterator(RankSpan ranks, std::size_t position) : ranks_(ranks), position_(position) {}

  Rank operator*() const { return ranks_[position_]; }
  Iterator& operator++() {
    ++position_;
    return *this;
  }
  bool operator==(const Iterator& other) const { return position_ == other.position_; }

 private:
  RankSpan ranks_;
  std::size_t position_;
};

}  // namespace sidelane::core
