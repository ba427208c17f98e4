// Start-up agreement among the ranks, over an allgather that the caller supplies.
#pragma once

#include <cstddef>
#include <cstring>
#include <functional>
#include <string>
#include <type_traits>
#include <vector>

#include "base/error.hpp"
#include "base/function_ref.hpp"

namespace sidelane::core {

// Every method is collective, and is one exchange unless it says otherwise or fails.
class Bootstrap {
 public:
  using Allgather = std::function<void(const void* mine, void* all, std::size_t bytes)>;

  Bootstrap(int rank, int size, Allgather allgather)
      : rank_(rank), size_(size), allgather_(std::move(allgather)) {}

  // For a process outside any job.
  static Bootstrap alone() {
    return {0, 1, [](const void* mine, void* all, std::size_t bytes) { std::memcpy(all, mine, bytes); }};
  }

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }

  template <class T>
  [[nodiscard]] std::vector<T> gather(const T& mine) const {
    static_assert(std::is_trivially_copyable_v<T>);
    std::vector<T> all(static_cast<std::size_t>(size_));
    allgather_(&mine, all.data(), sizeof(T));
    return all;
  }

  // Runs a local step, and gathers what it returns. If it throws on any rank, the same error is thrown on
  // all, so that none is left waiting.
  template <class Step, class T = std::invoke_result_t<Step>>
  [[nodiscard]] std::vector<T> gather_or_fail_all(const Step& step) const {
    static_assert(std::is_trivially_copyable_v<T>);
    const auto ranks = static_cast<std::size_t>(size_);
    std::vector<T> all(ranks + ranks / sizeof(T) + 1);  // with room for the statuses
    gather_outcomes(
        [&](std::byte* into) {
          const T value = step();
          std::memcpy(into, &value, sizeof value);
        },
        sizeof(T), reinterpret_cast<std::byte*>(all.data()));
    all.resize(ranks);
    return all;
  }
  void run_or_fail_all(FunctionRef<void()> step) const;

  void allgather(const void* mine, void* all, std::size_t bytes) const { allgather_(mine, all, bytes); }
  // Two exchanges, and as much memory as the longest text for each rank.
  [[nodiscard]] std::vector<std::string> gather_text(const std::string& mine) const;
  // The root's text. Two exchanges, and in a large job as many more as keep each to about a MiB.
  [[nodiscard]] std::string broadcast_text(const std::string& text, int root) const;

  // Throws unless all ranks pass the same "NAME=value" lines.
  void require_alike(const std::vector<std::string>& lines) const;
  static std::uint64_t hash_lines(const std::vector<std::string>& lines);

 private:
  // `all` has a byte more than `bytes` for each rank, and the values end up at its front.
  void gather_outcomes(FunctionRef<void(std::byte*)> step, std::size_t bytes, std::byte* all) const;

  int rank_;
  int size_;
  Allgather allgather_;
};

}  // namespace sidelane::core
