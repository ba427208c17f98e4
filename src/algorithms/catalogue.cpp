#include "algorithms/catalogue.hpp"

#include <array>

#include "algorithms/algorithms.hpp"
#include "base/text.hpp"

namespace sidelane::core {
namespace {

constexpr bool equal_blocks = true;

constexpr auto catalogue = std::to_array<Algorithm>({
    {Pattern::barrier, "dissemination", dissemination_barrier},
    {Pattern::barrier, "host_aware", host_aware_barrier},
    {Pattern::bcast, "knomial", knomial_bcast},
    {Pattern::bcast, "pipelined", pipelined_bcast},
    {Pattern::bcast, "host_aware", host_aware_bcast},
    {Pattern::gather, "linear", linear_gather},
    {Pattern::gather, "binomial", binomial_gather, equal_blocks},
    {Pattern::gather, "host_aware", host_aware_gather, equal_blocks},
    {Pattern::scatter, "linear", linear_scatter},
    {Pattern::scatter, "binomial", binomial_scatter, equal_blocks},
    {Pattern::scatter, "host_aware", host_aware_scatter, equal_blocks},
    {Pattern::allgather, "bruck", bruck_allgather},
    {Pattern::allgather, "ring", ring_allgather},
    {Pattern::allgather, "host_aware", host_aware_allgather},
    {Pattern::alltoall, "pairwise", pairwise_alltoall},
    {Pattern::alltoall, "bruck", bruck_alltoall, equal_blocks},
    {Pattern::alltoall, "host_aware", host_aware_alltoall, equal_blocks},
    {Pattern::reduce, "binomial", binomial_reduce},
    {Pattern::reduce, "pipelined", pipelined_reduce},
    {Pattern::reduce, "host_aware", host_aware_reduce},
    {Pattern::allreduce, "recursive_doubling", recursive_doubling_allreduce},
    {Pattern::allreduce, "rabenseifner", rabenseifner_allreduce},
    {Pattern::allreduce, "ring", ring_allreduce},
    {Pattern::allreduce, "host_aware", host_aware_allreduce},
    {Pattern::allreduce, "multi_leader", multi_leader_allreduce},
    {Pattern::reduce_scatter, "recursive_halving", recursive_halving_reduce_scatter},
    {Pattern::reduce_scatter, "ring", ring_reduce_scatter},
    {Pattern::reduce_scatter, "host_aware", host_aware_reduce_scatter},
    {Pattern::scan, "recursive_doubling", recursive_doubling_scan},
    {Pattern::scan, "pipelined", pipelined_scan},
    {Pattern::exscan, "recursive_doubling", recursive_doubling_exscan},
    {Pattern::exscan, "pipelined", pipelined_exscan},
    {Pattern::neighbor_allgather, "direct", direct_neighbor_exchange},
    {Pattern::neighbor_alltoall, "direct", direct_neighbor_exchange},
});

}  // namespace

Schedule Algorithm::plan(const Problem& problem) const {
  Builder build(problem.rank, problem.shape.accepts_less);
  state_steps(build, problem);
  return std::move(build).finish();
}

std::vector<const Algorithm*> algorithms_for(Collective collective) {
  std::vector<const Algorithm*> found;
  for (const Algorithm& algorithm : catalogue) {
    if (algorithm.runs(collective)) found.push_back(&algorithm);
  }
  return found;
}

const Algorithm& find_algorithm(Collective collective, std::string_view name) {
  const std::vector<const Algorithm*> candidates = algorithms_for(collective);
  std::vector<std::string_view> names;
  names.reserve(candidates.size());
  for (const Algorithm* candidate : candidates) names.push_back(candidate->name);
  return *candidates[parse_choice(name, names)];
}

}  // namespace sidelane::core
