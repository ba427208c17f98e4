// Start-up agreement among the ranks, over an allgather that the caller supplies.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <type_traits>
#include <vector>

#include "base/function_ref.hpp"

namespace sidelane::core {

// Every method is collective.
class Bootstrap {
 public:
  using Allgather = std::function<void(const void* mine, void* all, std::size_t bytes)>;

  Bootstrap(int rank, int size, Allgather allgather)
      : rank_(rank), size_(size), allgather_(std::move(allgather)) {}

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }

  template <class T>
  [[nodiscard]] std::vector<T> gather(const T& mine) const {
    static_assert(std::is_trivially_copyable_v<T>);
    std::vector<T> all(static_cast<std::size_t>(size_));
    allgather_(&mine, all.data(), sizeof(T));
    return all;
  }

  void allgather(const void* mine, void* all, std::size_t bytes) const { allgather_(mine, all, bytes); }
  [[nodiscard]] std::vector<std::string> gather_text(const std::string& mine) const;

  // Runs a local step. If it throws on any rank, the same error is thrown on all, so that none is left
  // waiting.
  void run_or_fail_all(FunctionRef<void()> step) const;

  // Throws unless all ranks pass the same "NAME=value" lines.
  void require_alike(const std::vector<std::string>& lines) const;

 private:
  int rank_;
  int size_;
  Allgather allgather_;
};

}  // namespace sidelane::core
