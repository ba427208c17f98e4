#include "support/scenarios.hpp"

#include "base/hash.hpp"

namespace sidelane::test {

core::Scenario plan_scenario(const Sketch& sketch, const core::Algorithm& algorithm) {
  const core::CollectiveTraits& kind = traits(sketch.collective);
  const auto hosts = std::make_shared<const core::Hosts>(sketch.hosts);
  const auto bytes = [&](int from, int to) {
    if (kind.form == core::Form::regular) return sketch.elements * sketch.element;
    if (sketch.in_place && from > to) std::swap(from, to);
    return core::hash_pair(sketch.seed, from * 4096 + to) % (sketch.elements + 1) * sketch.element;
  };
  core::Scenario scenario(sketch.hosts.size());
  for (int rank = 0; rank < hosts->ranks(); ++rank) {
    core::RankPlan& plan = scenario[rank];
    plan.team = {rank, hosts, kind.on_neighbors() ? std::optional(sketch.neighbors[rank]) : std::nullopt};
    plan.shape.collective = sketch.collective;
    plan.shape.root = kind.rooted() ? sketch.root : 0;
    plan.shape.in_place = sketch.in_place && !kind.on_neighbors() && kind.send != core::Parts::none &&
                          (!kind.rooted() || rank == sketch.root);
    plan.shape.is_blocking = (rank + sketch.seed) % 2 == 1;
    plan.shape.element = kind.reduces() ? sketch.element : 1;
    divide(plan.shape, plan.team, bytes);
    plan.schedule = algorithm.plan({plan.shape, plan.team, sketch.costs, sketch.segment});
  }
  return scenario;
}

}  // namespace sidelane::test
