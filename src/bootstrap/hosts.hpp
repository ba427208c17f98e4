// Which ranks share a host. Launchers deal ranks out in blocks or in turn. Those two cases, and the teams of
// strided ranks in them, take a few numbers; any other takes a table, which copies share.
#pragma once

#include <cstdint>
#include <memory>

#include "base/function_ref.hpp"
#include "base/rank_span.hpp"

namespace sidelane::core {

// Hosts are numbered in the order of their lowest ranks.
class Hosts {
 public:
  // One rank.
  Hosts() = default;
  // Ranks with equal labels share a host.
  Hosts(int ranks, FunctionRef<std::uint64_t(int)> label_of);
  explicit Hosts(std::span<const int> labels);

  [[nodiscard]] int ranks() const { return ranks_; }
  [[nodiscard]] int count() const { return count_; }
  [[nodiscard]] int of(int rank) const {
    if (count_ == 1) return 0;
    if (table_) return table_->host_of[rank];
    return blocks_ ? (blocks_->offset + rank * blocks_->stride) / blocks_->width : rank % count_;
  }
  // Ascending.
  [[nodiscard]] RankSpan<int> members(int host) const;
  [[nodiscard]] int fewest_members() const;
  // For each rank, the number of its host.
  [[nodiscard]] std::vector<int> labels() const;

  // The hosts of a team that has these of our ranks.
  template <class Rank>
  [[nodiscard]] Hosts subset(RankSpan<Rank> ranks) const {
    const auto size = static_cast<int>(ranks.size());
    if (ranks.stride() && size == ranks_) return *this;
    if (ranks.stride() && !table_) return strided(static_cast<int>(ranks.front()), *ranks.stride(), size);
    return {size, [&](int rank) -> std::uint64_t { return of(static_cast<int>(ranks[rank])); }};
  }

 private:
  // Rank r has the place offset + r * stride in a row of hosts of `width` places each. Neither of the others
  // reaches the width, so no host is empty.
  struct Blocks {
    int offset;
    int stride;
    int width;
  };
  struct Table {
    std::vector<int> host_of;
    std::vector<int> members;  // by host
    std::vector<int> starts;   // of each host's members, and their end
  };

  [[nodiscard]] Hosts strided(int first, int stride, int size) const;
  [[nodiscard]] int first_in_block(int host) const;
  bool take_regular_form(std::span<const int> host_of);

  int ranks_ = 1;
  int count_ = 1;
  // With neither, ranks go to the hosts in turn.
  std::optional<Blocks> blocks_;
  std::shared_ptr<const Table> table_;
};

}  // namespace sidelane::core
