#include "checker/symbols.hpp"

#include <algorithm>

namespace sidelane::core {
namespace {

Range input_range(const RankPlan& plan, int block) {
  const bool is_bcast = plan.shape.collective == Collective::bcast;
  return is_bcast ? plan.shape.output(0) : plan.shape.input(plan.team.rank, block);
}

}  // namespace

std::vector<Symbol> initial_symbols(const RankPlan& plan, Space space) {
  // Whatever a receive buffer held is unique too, so that a block that must stay as it was can be checked.
  const bool holds_input =
      space == Space::send || plan.shape.in_place || plan.shape.collective == Collective::bcast;
  std::vector<Symbol> symbols(plan.shape.stream_bytes(space) / plan.shape.element);
  for (std::size_t i = 0; i < symbols.size(); ++i)
    symbols[i] = Symbol::input(plan.team.rank, holds_input ? i : ~i);
  return symbols;
}

ExpectedOutputs::ExpectedOutputs(const Scenario& scenario) : scenario_(scenario) {
  const Shape& shape = scenario[0].shape;
  const CollectiveTraits& kind = traits(shape.collective);
  if (!kind.reduces()) return;
  sum_.resize(shape.send.total() / shape.element);
  if (kind.pattern == Pattern::scan || kind.pattern == Pattern::exscan) return;
  for (const RankPlan& plan : scenario) accumulate(plan.team.rank);
}

void ExpectedOutputs::accumulate(int rank) {
  for (std::size_t i = 0; i < sum_.size(); ++i) sum_[i].inputs += Symbol::input(rank, i).inputs;
}

// The rank and input block that an output block is a copy of.
std::optional<std::pair<int, int>> ExpectedOutputs::origin(int rank, int block) const {
  const RankPlan& plan = scenario_[rank];
  const Pattern pattern = traits(plan.shape.collective).pattern;
  if (pattern == Pattern::bcast) return {{plan.shape.root, 0}};
  if (pattern == Pattern::scatter) return {{plan.shape.root, rank}};
  if (pattern == Pattern::gather || pattern == Pattern::allgather) return {{block, 0}};
  if (pattern == Pattern::alltoall) return {{block, rank}};

  const Neighbors& neighbors = *plan.team.neighbors;
  const int source = neighbors.sources[block];
  if (source == Neighbors::nobody) return std::nullopt;
  if (pattern == Pattern::neighbor_allgather) return {{source, 0}};
  if (neighbors.cartesian) return {{source, block ^ 1}};
  // Parallel edges pair up in the order in which both ends list them.
  auto earlier = std::count(neighbors.sources.begin(), neighbors.sources.begin() + block, source);
  const std::vector<int>& destinations = scenario_[source].team.neighbors->destinations;
  const auto edge = std::find_if(destinations.begin(), destinations.end(),
                                 [&](int destination) { return destination == rank && earlier-- == 0; });
  return {{source, static_cast<int>(edge - destinations.begin())}};
}

std::vector<Symbol> ExpectedOutputs::of(int rank) {
  const Shape& shape = scenario_[rank].shape;
  const CollectiveTraits& kind = traits(shape.collective);
  std::vector<Symbol> output = initial_symbols(scenario_[rank], Space::receive);
  output.resize(std::min<std::size_t>(output.size(), shape.receive.total() / shape.element));

  if (kind.reduces()) {
    if (kind.pattern == Pattern::exscan && rank == 0) return output;
    if (kind.pattern == Pattern::scan) accumulate(rank);
    if (kind.pattern == Pattern::exscan) accumulate(rank - 1);
    const std::uint64_t first =
        kind.pattern == Pattern::reduce_scatter ? shape.send.offset(rank) / shape.element : 0;
    std::copy_n(sum_.data() + first, output.size(), output.begin());
    return output;
  }

  for (int block = 0; block < shape.receive.count() && !output.empty(); ++block) {
    const auto from = origin(rank, block);
    if (!from) continue;
    const std::uint64_t source = input_range(scenario_[from->first], from->second).offset / shape.element;
    const std::uint64_t target = shape.receive.offset(block) / shape.element;
    for (std::uint64_t i = 0; i < shape.receive.bytes(block) / shape.element; ++i) {
      output[target + i] = Symbol::input(from->first, source + i);
    }
  }
  return output;
}

}  // namespace sidelane::core
