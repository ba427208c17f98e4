// What a route table is made from. In each list the first rule that holds a size wins, and the last holds
// all.
#pragma once

#include "routing/route_table.hpp"

namespace sidelane::core {

// Of a gather or scatter. In a smaller team each block goes straight to its place, and so may be short.
inline constexpr int least_ranks_for_trees = 16;

template <class T>
struct Rule {
  Bounds bytes;
  T choice;
};

struct AlgorithmChoice {
  const Algorithm* algorithm;
  bool is_named = false;  // in SIDELANE_ALGORITHMS
};

std::vector<Rule<Route>> runner_rules(const JobFacts& job, const TeamFacts& team, Collective collective,
                                      CallForm form);
std::vector<Rule<AlgorithmChoice>> algorithm_rules(const JobFacts& job, const TeamFacts& team,
                                                   Collective collective);

inline bool applies(const TuningRule& rule, const TeamFacts& team, Collective collective) {
  return rule.collective == collective && rule.ranks.holds(team.ranks) && rule.hosts.holds(team.hosts);
}

}  // namespace sidelane::core
