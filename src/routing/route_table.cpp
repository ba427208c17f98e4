#include "routing/route_table.hpp"

#include <algorithm>

#include "routing/rules.hpp"

namespace sidelane::core {
namespace {

// Takes the first rule that holds `bytes`, and ends the row where another would be first.
template <class T>
const T& first_fit(const std::vector<Rule<T>>& rules, std::uint64_t bytes, std::uint64_t& up_to) {
  auto rule = rules.begin();
  for (; !rule->bytes.holds(bytes); ++rule) {
    if (rule->bytes.least > bytes) up_to = std::min(up_to, rule->bytes.least - 1);
  }
  up_to = std::min(up_to, rule->bytes.most);
  return rule->choice;
}

std::vector<Route> rows_of(const JobFacts& job, const TeamFacts& team, Collective collective, CallForm form) {
  const auto runners = runner_rules(job, team, collective, form);
  const auto algorithms = algorithm_rules(job, team, collective);
  std::vector<Route> rows;
  for (std::uint64_t bytes = 0; rows.empty() || bytes != 0; bytes = rows.back().up_to + 1) {
    std::uint64_t up_to = Bounds::unlimited;
    Route route = first_fit(runners, bytes, up_to);
    const AlgorithmChoice& chosen = first_fit(algorithms, bytes, up_to);
    // Only the executor can follow a named algorithm.
    if (chosen.is_named && route.runner != Runner::library)
      route = {.runner = Runner::executor, .why = "SIDELANE_ALGORITHMS names the algorithm"};
    route.algorithm = chosen.algorithm;
    route.up_to = traits(collective).has_agreed_size() ? up_to : Bounds::unlimited;
    if (!rows.empty()) {
      Route extended = rows.back();
      extended.up_to = route.up_to;
      if (extended == route) rows.pop_back();
    }
    rows.push_back(route);
  }
  return rows;
}

}  // namespace

RouteTable::RouteTable(const JobFacts& job, const TeamFacts& team) : costs_(job.costs) {
  for (std::size_t i = 0; i < collective_count; ++i) {
    const auto collective = static_cast<Collective>(i);
    rows_[i] = {rows_of(job, team, collective, CallForm::blocking),
                rows_of(job, team, collective, CallForm::nonblocking),
                rows_of(job, team, collective, CallForm::persistent)};
  }
}

std::shared_ptr<const RouteTable> RouteTables::of(const TeamFacts& team) {
  constexpr std::size_t most_kept = 64;  // teams keep their own alive
  const std::lock_guard lock(mutex_);
  if (const auto known = tables_.find(team); known != tables_.end()) return known->second;
  if (tables_.size() == most_kept) tables_.clear();
  return tables_.emplace(team, std::make_shared<const RouteTable>(job_, team)).first->second;
}

}  // namespace sidelane::core
