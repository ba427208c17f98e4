#include "support/model.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <random>
#include <utility>

#include "base/hash.hpp"

namespace sidelane::test {
namespace {

using core::Neighbors;
using core::Pattern;

constexpr std::int32_t stale = -7;

std::int64_t length(const Case& c, int from, int to) {
  if (c.kind().form == core::Form::regular) return c.count * c.unit;
  const Pattern pattern = c.kind().pattern;
  if (pattern == Pattern::allgather || pattern == Pattern::neighbor_allgather) to = from;
  if (pattern == Pattern::reduce_scatter) from = to;
  if (c.in_place && from > to) std::swap(from, to);
  const std::uint64_t hash = core::hash_pair(c.seed, from * 4096 + to);
  return hash % 4 == 0 ? 0 : (c.count - static_cast<std::int64_t>(hash / 4 % (c.count / 2 + 1))) * c.unit;
}

// Block `index` of a rank's input, which is meant for `to`.
Values block(const Case& c, int from, int index, int to) {
  Values values(length(c, from, to));
  const auto first = static_cast<std::uint32_t>(core::hash_pair(c.seed + index, from));
  for (std::uint32_t i = 0; i < values.size(); ++i)
    values[i] = static_cast<std::int32_t>((first + i * 40503) % 1000003);
  return values;
}

Values sum(const Case& c, int end, int index) {
  Values total(length(c, 0, index));
  for (int from = 0; from < end; ++from) {
    const Values term = block(c, from, index, index);
    std::transform(total.begin(), total.end(), term.begin(), total.begin(), std::plus());
  }
  return total;
}

std::vector<Values> list(int count, const auto& make) {
  std::vector<Values> blocks(count);
  for (int i = 0; i < count; ++i) blocks[i] = make(i);
  return blocks;
}

Values from_neighbor(const Case& c, int rank, int edge) {
  const Neighbors& own = c.neighbors[rank];
  const int from = own.sources[edge];
  if (from == Neighbors::nobody) return Values(length(c, rank, rank), stale);  // NOLINT(*-braced-init-list)
  if (c.kind().pattern == Pattern::neighbor_allgather) return block(c, from, 0, from);
  if (own.cartesian) return block(c, from, edge % 2 == 0 ? edge + 1 : edge - 1, rank);
  auto skip = std::count(own.sources.begin(), own.sources.begin() + edge, from);
  int index = 0;
  while (c.neighbors[from].destinations[index] != rank || skip-- > 0) ++index;
  return block(c, from, index, rank);
}

std::vector<Values> inputs(const Case& c, int rank) {
  const auto for_each_rank = [&](int to) { return block(c, rank, to, to); };
  switch (c.kind().send) {
    case core::Parts::none: return {};
    case core::Parts::per_rank: return list(c.ranks, for_each_rank);
    case core::Parts::per_rank_at_root: return list(rank == c.root ? c.ranks : 0, for_each_rank);
    case core::Parts::per_neighbor: {
      const std::vector<int>& destinations = c.neighbors[rank].destinations;
      return list(static_cast<int>(destinations.size()), [&](int edge) {
        return block(c, rank, edge, destinations[edge] == Neighbors::nobody ? rank : destinations[edge]);
      });
    }
    default: return {block(c, rank, 0, c.root)};
  }
}

std::vector<Values> outputs(const Case& c, int rank) {
  const auto from_each = [&](int from) { return block(c, from, 0, c.root); };
  switch (c.kind().pattern) {
    case Pattern::barrier: return {};
    case Pattern::bcast: return {from_each(c.root)};
    case Pattern::gather: return list(rank == c.root ? c.ranks : 0, from_each);
    case Pattern::scatter: return {block(c, c.root, rank, rank)};
    case Pattern::allgather: return list(c.ranks, from_each);
    case Pattern::alltoall: return list(c.ranks, [&](int from) { return block(c, from, rank, rank); });
    case Pattern::reduce:
      return list(rank == c.root ? 1 : 0, [&](int /*only*/) { return sum(c, c.ranks, 0); });
    case Pattern::allreduce: return {sum(c, c.ranks, 0)};
    case Pattern::reduce_scatter: return {sum(c, c.ranks, rank)};
    case Pattern::scan: return {sum(c, rank + 1, 0)};
    case Pattern::exscan: return {sum(c, rank, 0)};
    default:
      return list(static_cast<int>(c.neighbors[rank].sources.size()),
                  [&](int edge) { return from_neighbor(c, rank, edge); });
  }
}

}  // namespace

Case::Buffers Case::buffers(int rank) const {
  Buffers result{inputs(*this, rank), {}, outputs(*this, rank)};
  for (const Values& values : result.after) result.before.emplace_back(values.size(), stale);
  const Pattern pattern = kind().pattern;
  if (pattern == Pattern::bcast && rank == root) result.before = result.after;
  if (is_in_place(rank) && pattern == Pattern::scatter) {
    result.before = result.after = {};
  } else if (is_in_place(rank) && (pattern == Pattern::gather || pattern == Pattern::allgather)) {
    result.before[rank] = std::exchange(result.send, {})[0];
  } else if (is_in_place(rank)) {
    result.before = std::exchange(result.send, {});
  }
  if (pattern == Pattern::exscan && rank == 0) result.after = result.before;
  return result;
}

std::string Case::text() const {
  return fmt::format("{} on {} ranks, count {}, root {}, seed {}{}", kind().name, ranks, count * unit, root,
                     seed, in_place ? ", in place" : "");
}

std::vector<Neighbors> random_graph(int ranks, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  std::vector<Neighbors> graph(ranks);
  for (int edge = 0; edge < 2 * ranks; ++edge) {
    const auto from = static_cast<int>(random() % ranks);
    const auto to = static_cast<int>(random() % ranks);
    graph[from].destinations.push_back(to);
    graph[to].sources.push_back(from);
  }
  return graph;
}

Values joined(const std::vector<Values>& blocks) {
  Values all;
  for (const Values& values : blocks) all.insert(all.end(), values.begin(), values.end());
  return all;
}

}  // namespace sidelane::test
