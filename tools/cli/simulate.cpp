#include <array>
#include <cmath>
#include <cstring>

#include "api/context.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "cli/commands.hpp"
#include "cli/size_option.hpp"
#include "routing/route_table.hpp"
#include "schedule/analysis/loggp.hpp"

namespace sidelane::cli {
namespace {

using namespace core;

// About 8 GiB of schedules and events.
constexpr std::uint64_t most_steps = 100'000'000;

Machine machine_of(const SimulateOptions& options) {
  constexpr double microsecond = 1e-6;
  const auto per_byte = [](double gigabits) { return 8 / (gigabits * 1e9); };
  const double copy = per_byte(options.memory_bandwidth);
  return {
      .network = {options.latency * microsecond, options.overhead * microsecond, options.gap * microsecond,
                  per_byte(options.bandwidth), size_option("--eager-limit", options.eager_limit)},
      .local = {0.1 * microsecond, 0.1 * microsecond, 0, 2 * copy, 16 * KiB},
      .copy_per_byte = copy};
}

// The most nearly square grid.
std::array<int, 2> grid_of(int ranks) {
  auto rows = static_cast<int>(std::sqrt(ranks));
  while (ranks % rows != 0) --rows;
  return {rows, ranks / rows};
}

// Without schedules. Reductions are on 8-byte elements, and neighbours on a periodic grid.
Scenario set_up(const SimulateOptions& options, Collective collective, std::uint64_t bytes) {
  std::vector<int> labels(options.ranks);
  for (int rank = 0; rank < options.ranks; ++rank) labels[rank] = rank / options.ranks_per_host;
  const auto hosts = std::make_shared<const Hosts>(labels);
  Scenario scenario(options.ranks);
  for (int rank = 0; rank < options.ranks; ++rank) {
    RankPlan& plan = scenario[rank];
    plan.team = {rank, hosts, grid_neighbors(rank, grid_of(options.ranks), true)};
    plan.shape.collective = collective;
    plan.shape.element = traits(collective).reduces() && bytes % 8 == 0 ? 8 : 1;
    divide(plan.shape, plan.team, [&](int /*from*/, int /*to*/) { return bytes; });
  }
  return scenario;
}

// False if the schedules would not fit in memory.
bool plan_all(Scenario& scenario, const Algorithm& algorithm, const CostModel& costs) {
  std::uint64_t steps = 0;
  for (RankPlan& plan : scenario) plan.schedule = {};
  for (RankPlan& plan : scenario) {
    plan.schedule = algorithm.plan({plan.shape, plan.team, costs});
    steps += plan.schedule.size();
    if (steps > most_steps) return false;
  }
  return true;
}

}  // namespace

int simulate(const SimulateOptions& options) {
  const Collective collective = parse_collective(options.collective);
  const std::uint64_t bytes = size_option("--bytes", options.bytes);
  const std::uint64_t blocks =
      traits(collective).send >= Parts::per_rank || traits(collective).receive >= Parts::per_rank
          ? options.ranks
          : 1;
  if (bytes == 0 && collective != Collective::barrier)
    reject("--bytes is needed for {}, and must be above 0", traits(collective).name);
  if (bytes > (std::uint64_t{1} << 38) / blocks)
    reject("--bytes: {} makes a rank's buffer larger than 256 GiB", options.bytes);
  const Machine machine = machine_of(options);
  // Sidelane plans for one of two kinds of network. This is the nearer one.
  const CostModel& costs =
      costs_of(machine.network.latency > std::sqrt(tcp_costs.latency * rdma_costs.latency));
  const auto algorithms = options.algorithm.empty()
                              ? algorithms_for(collective)
                              : std::vector{&find_algorithm(collective, options.algorithm)};
  Scenario scenario = set_up(options, collective, bytes);
  const Hosts& hosts = *scenario[0].team.hosts;
  const RouteTable routes({agree_on_settings(Bootstrap::alone()).rules}, {hosts.ranks(), hosts.count()});
  const Algorithm& chosen = routes.algorithm_for(scenario[0].shape);

  fmt::print(
      "{} of {} on {} ranks, {} hosts. Counts are the largest of any rank; * marks Sidelane's choice.\n",
      traits(collective).name, format_bytes(bytes), options.ranks, hosts.count());
  fmt::print("  {:<20}{:>14}{:>10}{:>12}{:>13}{:>12}\n", "algorithm", "time (us)", "steps", "bytes sent",
             "connections", "memory");
  for (const Algorithm* algorithm : algorithms) {
    fmt::print("{} {:<20}", algorithm == &chosen ? '*' : ' ', algorithm->name);
    std::fflush(stdout);
    if (!plan_all(scenario, *algorithm, costs)) {
      fmt::print("not simulated: over {} steps in all\n", most_steps);
      continue;
    }
    const Prediction cost = core::simulate(scenario, machine);
    fmt::print("{:>14.1f}{:>10}{:>12}{:>13}{:>12}\n", cost.seconds * 1e6, cost.steps,
               format_bytes(cost.bytes_sent), cost.connections, format_bytes(cost.memory_bytes));
  }
  return 0;
}

}  // namespace sidelane::cli
