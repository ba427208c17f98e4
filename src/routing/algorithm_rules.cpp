// Which algorithm the executor follows.
#include "routing/rules.hpp"

namespace sidelane::core {
namespace {

constexpr std::uint64_t any = Bounds::unlimited;

enum class Needs { nothing, hosts, shared_hosts };  // shared: several hosts, some with several ranks

struct AlgorithmDefault {
  Pattern pattern;
  std::string_view algorithm;
  Needs needs = Needs::nothing;
  std::uint64_t max_bytes = any;
  std::uint64_t max_bytes_per_rank = any;  // rings and chains need data in proportion to their length
  int min_ranks = 1;
  std::uint64_t max_bytes_per_rank_of_a_host = any;
};

// The first rule that fits wins; each pattern's last one fits everything.
// clang-format off
constexpr auto algorithm_defaults = std::to_array<AlgorithmDefault>({
  {Pattern::barrier,            "host_aware",         Needs::hosts},
  {Pattern::barrier,            "dissemination"},
  {Pattern::bcast,              "host_aware",         Needs::hosts},
  {Pattern::bcast,              "knomial",            {},                  any,      128 * KiB},
  {Pattern::bcast,              "pipelined"},
  {Pattern::gather,             "host_aware",         Needs::hosts,        1 * KiB,  any,       least_ranks_for_trees},
  {Pattern::gather,             "binomial",           {},                  1 * KiB,  any,       least_ranks_for_trees},
  {Pattern::gather,             "linear"},
  {Pattern::scatter,            "host_aware",         Needs::hosts,        1 * KiB,  any,       least_ranks_for_trees},
  {Pattern::scatter,            "binomial",           {},                  1 * KiB,  any,       least_ranks_for_trees},
  {Pattern::scatter,            "linear"},
  {Pattern::allgather,          "host_aware",         Needs::hosts},
  {Pattern::allgather,          "bruck",              {},                  16 * KiB, any,       4},
  {Pattern::allgather,          "ring"},
  {Pattern::alltoall,           "host_aware",         Needs::shared_hosts, 256},
  {Pattern::alltoall,           "bruck",              {},                  256,      any,       8},
  {Pattern::alltoall,           "pairwise"},
  {Pattern::reduce,             "host_aware",         Needs::hosts},
  {Pattern::reduce,             "binomial",           {},                  any,      128 * KiB},
  {Pattern::reduce,             "pipelined"},
  {Pattern::allreduce,          "host_aware",         Needs::shared_hosts, 8 * KiB},
  {Pattern::allreduce,          "host_aware",         Needs::shared_hosts, any,      any,       1, 512},
  {Pattern::allreduce,          "multi_leader",       Needs::shared_hosts},
  {Pattern::allreduce,          "host_aware",         Needs::hosts},
  {Pattern::allreduce,          "recursive_doubling", {},                  16 * KiB},
  {Pattern::allreduce,          "rabenseifner",       {},                  any,      64 * KiB},
  {Pattern::allreduce,          "ring"},
  {Pattern::reduce_scatter,     "recursive_halving",  {},                  16 * KiB, any,       4},
  {Pattern::reduce_scatter,     "host_aware",         Needs::shared_hosts},
  {Pattern::reduce_scatter,     "ring"},
  {Pattern::scan,               "recursive_doubling", {},                  any,      128 * KiB},
  {Pattern::scan,               "pipelined"},
  {Pattern::exscan,             "recursive_doubling", {},                  any,      128 * KiB},
  {Pattern::exscan,             "pipelined"},
  {Pattern::neighbor_allgather, "direct"},
  {Pattern::neighbor_alltoall,  "direct"},
});
// clang-format on

bool fits(const AlgorithmDefault& rule, const TeamFacts& team) {
  if (team.ranks < rule.min_ranks) return false;
  if (rule.needs == Needs::shared_hosts) return sharing_of(team.ranks, team.hosts) == Sharing::some;
  return rule.needs == Needs::nothing || team.hosts > 1;
}

std::uint64_t largest_size(const AlgorithmDefault& rule, const TeamFacts& team) {
  const auto in_all = [&](std::uint64_t per_rank, int divisor) {
    return per_rank == any ? any : ((per_rank + 1) * team.ranks - 1) / divisor;
  };
  return std::min({rule.max_bytes, in_all(rule.max_bytes_per_rank, 1),
                   in_all(rule.max_bytes_per_rank_of_a_host, team.hosts)});
}

}  // namespace

std::vector<Rule<AlgorithmChoice>> algorithm_rules(const JobFacts& job, const TeamFacts& team,
                                                   Collective collective) {
  std::vector<Rule<AlgorithmChoice>> rules;
  for (const TuningRule& rule : job.rules) {
    if (applies(rule, team, collective)) rules.push_back({rule.bytes, {rule.algorithm, !rule.offloaded}});
  }
  const std::vector<const Algorithm*> candidates = algorithms_for(collective);
  for (const AlgorithmDefault& rule : algorithm_defaults) {
    if (!fits(rule, team)) continue;
    for (const Algorithm* candidate : candidates) {
      if (candidate->pattern == rule.pattern && candidate->name == rule.algorithm)
        rules.push_back({{0, largest_size(rule, team)}, {candidate}});
    }
  }
  return rules;
}

}  // namespace sidelane::core
