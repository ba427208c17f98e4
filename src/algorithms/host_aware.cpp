// Collectives in two levels: one leader of each host talks to the network, and a tree within the host does
// the rest. The data enters each host once, however the ranks are placed. The cost model chooses how the
// leaders meet: small data in ceil(log_k H) rounds, and large data so that no link carries a byte twice.
// Segments follow each other through both levels, so the steps within a host overlap those between hosts.
#include "algorithms/algorithms.hpp"
#include "algorithms/phases.hpp"
#include "algorithms/rounds.hpp"
#include "algorithms/two_levels.hpp"

namespace sidelane::core {
namespace {

// A binomial tree lets no rank add more than log2 L terms.
constexpr int reduce_radix = 2;

// None if rounds are faster.
std::optional<CostModel::Pipeline> pipeline_for(const Problem& problem) {
  const int hosts = problem.hosts().count();
  const std::uint64_t bytes = problem.shape.agreed_bytes();
  CostModel::Pipeline pipeline = problem.costs.pipeline(hosts, bytes);
  if (problem.costs.rounds(hosts, bytes).seconds <= pipeline.seconds) return std::nullopt;
  pipeline.segment = std::min(pipeline.segment, problem.segment);
  return pipeline;
}

int radix_for(const Problem& problem, std::uint64_t message_bytes) {
  return problem.costs.rounds(problem.hosts().count(), message_bytes).radix;
}

std::vector<Tree> pipeline_trees(const TwoLevels& levels, const CostModel::Pipeline& pipeline, Flow flow) {
  const int local_radix = flow == Flow::from_root ? bcast_radix : reduce_radix;
  if (!levels.leads()) return {levels.below({}, local_radix)};
  if (pipeline.is_chain) return {levels.below(chain(levels.leaders(), flow), local_radix)};
  const auto [first, second] = double_tree(levels.leaders());
  return {levels.below(first, local_radix), levels.below(second, local_radix)};
}

// Returns where a leader has its host's sum.
Range reduce_to_leader(Builder& build, const Problem& problem, const TwoLevels& levels, Range room) {
  if (levels.local().size() == 1) return problem.input();
  reduce_up(build, problem, std::array{knomial_tree(levels.local(), reduce_radix)}, problem.input(), room);
  return room;
}

// Its distances count ranks, host after host.
Tree tree_of_blocks(const Problem& problem, const TwoLevels& levels) {
  if (!levels.leads()) return levels.below({}, bcast_radix);
  const Group leaders = levels.leaders();
  const auto ranks_of = [&](int distance, int hosts) {
    int ranks = 0;
    for (int i = 0; i < hosts; ++i) ranks += levels.host(leaders.me() + distance + i).size();
    return ranks;
  };
  Tree across = knomial_tree(leaders, radix_for(problem, 0));
  for (Tree::Child& child : across.children)
    child = {child.rank, ranks_of(0, child.distance), ranks_of(child.distance, child.subtree)};
  Tree tree = levels.below(across, bcast_radix);
  tree.subtree = ranks_of(0, across.subtree);
  return tree;
}

std::vector<int> order_of_blocks(const Problem& problem, const TwoLevels& levels) {
  std::vector<int> order;
  for (int number = 0; problem.rank == problem.shape.root && number < problem.hosts().count(); ++number) {
    const Group host = levels.host(number);
    for (int i = 0; i < host.size(); ++i) order.push_back(host[i]);
  }
  return order;
}

}  // namespace

void host_aware_barrier(Builder& build, const Problem& problem) {
  const TwoLevels levels(problem);
  const Tree tree = knomial_tree(levels.local(), bcast_radix);
  std::vector<Builder::Handle> heard;
  for (const Tree::Child& child : tree.children) heard.push_back(build.await_signal(child.rank));
  if (tree.parent) {
    build.order(heard, build.signal(*tree.parent));
    heard = {build.await_signal(*tree.parent)};
  } else {
    const Group leaders = levels.leaders();
    for (Rounds round(leaders, problem.costs.exchange_radix(leaders.size(), 0)); round.next();) {
      round.for_each_receiver([&](int rank) { build.order(heard, build.signal(rank)); });
      for (int part = 0; part < round.parts(); ++part) {
        if (const std::optional<int> sender = round.sender(part))
          heard.push_back(build.await_signal(*sender));
      }
    }
  }
  for (auto child = tree.children.rbegin(); child != tree.children.rend(); ++child)
    build.order(heard, build.signal(child->rank));
}

void host_aware_bcast(Builder& build, const Problem& problem) {
  const TwoLevels levels(problem);
  const Range data = problem.output();
  if (const auto pipeline = pipeline_for(problem)) {
    bcast_down(build, problem.with_segment(pipeline->segment),
               pipeline_trees(levels, *pipeline, Flow::from_root), data);
  } else {
    bcast_down(build, problem, std::array{levels.knomial(radix_for(problem, data.bytes))}, data);
  }
}

void host_aware_reduce(Builder& build, const Problem& problem) {
  const TwoLevels levels(problem);
  const Range input = problem.input();
  const Range output = problem.rank == problem.shape.root ? problem.output() : Range();
  if (const auto pipeline = pipeline_for(problem)) {
    return reduce_up(build, problem.with_segment(pipeline->segment),
                     pipeline_trees(levels, *pipeline, Flow::to_root), input, output);
  }
  const bool adds_for_host = levels.leads() && levels.local().size() > 1;
  const Range sum = reduce_to_leader(build, problem, levels, build.scratch(adds_for_host ? input.bytes : 0));
  if (levels.leads()) reduce_in_rounds(build, levels.leaders(), radix_for(problem, input.bytes), sum, output);
}

void host_aware_allreduce(Builder& build, const Problem& problem) {
  const TwoLevels levels(problem);
  const CostModel& costs = problem.costs;
  const int hosts = problem.hosts().count();
  const Range output = problem.output();
  const std::uint64_t bytes = output.bytes;
  const Range sum = reduce_to_leader(build, problem, levels, output);
  if (levels.leads()) {
    const Group leaders = levels.leaders();
    if (costs.in_parts(hosts, bytes) < costs.rounds(hosts, bytes).seconds) {
      allreduce_with_fewest_bytes(build, problem, leaders, sum, output);
    } else {
      allreduce_in_rounds(build, leaders, costs.exchange_radix(hosts, bytes), sum, output);
    }
  }
  bcast_down(build, problem, std::array{knomial_tree(levels.local(), bcast_radix)}, output);
}

void host_aware_gather(Builder& build, const Problem& problem) {
  const TwoLevels levels(problem);
  gather_up(build, problem, tree_of_blocks(problem, levels), order_of_blocks(problem, levels));
}

void host_aware_scatter(Builder& build, const Problem& problem) {
  const TwoLevels levels(problem);
  scatter_down(build, problem, tree_of_blocks(problem, levels), order_of_blocks(problem, levels));
}

}  // namespace sidelane::core
