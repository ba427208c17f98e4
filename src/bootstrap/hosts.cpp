#include "bootstrap/hosts.hpp"

#include <numeric>
#include <unordered_map>

namespace sidelane::core {

Hosts::Hosts(int ranks, FunctionRef<std::uint64_t(int)> label_of) : ranks_(ranks) {
  Table table{std::vector<int>(ranks)};
  std::unordered_map<std::uint64_t, int> numbers;
  for (int rank = 0; rank < ranks; ++rank)
    table.host_of[rank] = numbers.try_emplace(label_of(rank), static_cast<int>(numbers.size())).first->second;
  count_ = static_cast<int>(numbers.size());
  if (take_regular_form(table.host_of)) return;

  table.starts.resize(count_ + 1);
  for (const int host : table.host_of) ++table.starts[host];
  std::partial_sum(table.starts.begin(), table.starts.end(), table.starts.begin());
  table.members.resize(ranks);
  for (int rank = ranks - 1; rank >= 0; --rank) table.members[--table.starts[table.host_of[rank]]] = rank;
  table_ = std::make_shared<const Table>(std::move(table));
}

Hosts::Hosts(std::span<const int> labels)
    : Hosts(static_cast<int>(labels.size()), [&](int rank) -> std::uint64_t { return labels[rank]; }) {}

bool Hosts::take_regular_form(std::span<const int> host_of) {
  const auto fits = [&] {
    for (int rank = 0; rank < ranks_; ++rank) {
      if (of(rank) != host_of[rank]) return false;
    }
    return true;
  };
  if (fits()) return true;
  // The first and the last host may have fewer ranks than the others.
  const auto on = [&](int host) {
    return static_cast<int>(std::count(host_of.begin(), host_of.end(), host));
  };
  const int width = std::max(on(0), on(1));
  blocks_ = {width - on(0), 1, width};
  if (!fits()) blocks_.reset();
  return blocks_.has_value();
}

Hosts Hosts::strided(int first, int stride, int size) const {
  Hosts part;
  part.ranks_ = size;
  if (!blocks_) {
    part.count_ = std::min(count_ / std::gcd(count_, stride), size);
  } else if (stride * blocks_->stride >= blocks_->width) {
    part.count_ = size;
  } else {
    const Blocks blocks{(blocks_->offset + first * blocks_->stride) % blocks_->width,
                        stride * blocks_->stride, blocks_->width};
    part.blocks_ = blocks;
    part.count_ = (blocks.offset + (size - 1) * blocks.stride) / blocks.width + 1;
  }
  return part;
}

int Hosts::first_in_block(int host) const {
  const auto [offset, stride, width] = *blocks_;
  return host == 0 ? 0 : std::min((host * width - offset + stride - 1) / stride, ranks_);
}

RankSpan<int> Hosts::members(int host) const {
  if (table_) {
    return std::span(table_->members)
        .subspan(table_->starts[host], table_->starts[host + 1] - table_->starts[host]);
  }
  if (!blocks_) return RankSpan<int>::strided(host, count_, (ranks_ - host + count_ - 1) / count_);
  return RankSpan<int>::strided(first_in_block(host), 1, first_in_block(host + 1) - first_in_block(host));
}

int Hosts::fewest_members() const {
  const auto on = [&](int host) { return static_cast<int>(members(host).size()); };
  int fewest = std::min(on(0), on(count_ - 1));
  if (table_) {
    for (int host = 1; host < count_; ++host) fewest = std::min(fewest, on(host));
  } else if (count_ > 2) {  // the hosts between differ by one rank at most
    fewest = std::min(fewest, (ranks_ - on(0) - on(count_ - 1)) / (count_ - 2));
  }
  return fewest;
}

std::vector<int> Hosts::labels() const {
  std::vector<int> all(ranks_);
  for (int rank = 0; rank < ranks_; ++rank) all[rank] = of(rank);
  return all;
}

}  // namespace sidelane::core
