#include "engine/shm_collectives/tree.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

namespace sidelane::core {
namespace {

// Replaces the ranks of each domain by one for every most_in_a_group. False if that changes nothing.
bool add_level(HostTree& tree, int me, const auto& domain_of) {
  std::map<int, std::vector<int>> domains;
  std::vector<int> leaders;
  for (const int rank : tree.top) (domain_of(rank) < 0 ? leaders : domains[domain_of(rank)]).push_back(rank);
  for (const auto& [domain, ranks] : domains) {
    const std::size_t groups = (ranks.size() + most_in_a_group - 1) / most_in_a_group;
    for (std::size_t group = 0; group < groups; ++group) {
      const std::size_t first = group * ranks.size() / groups;
      leaders.push_back(ranks[first]);
      for (std::size_t i = first + 1; i < (group + 1) * ranks.size() / groups; ++i) {
        if (ranks[i] == me) tree.parent = ranks[first];
        if (ranks[first] == me) tree.children.push_back(ranks[i]);
      }
    }
  }
  std::sort(leaders.begin(), leaders.end());
  return std::exchange(tree.top, leaders).size() > leaders.size();
}

}  // namespace

std::vector<Locality> locate(std::span<const cpu_set_t> ranks, const HostTopology& machine) {
  using Kind = HostTopology::Part::Kind;
  const auto index = [&](const cpu_set_t& cores, Kind kind) {
    const std::vector<HostTopology::Part> parts = machine.around(cores);
    const auto found =
        std::find_if(parts.begin(), parts.end(), [&](const auto& part) { return part.kind == kind; });
    return found == parts.end() ? -1 : found->index;
  };
  const Kind cache = index({}, Kind::l3_cache) >= 0 ? Kind::l3_cache : Kind::l2_cache;
  std::vector<Locality> localities;
  for (const cpu_set_t& cores : ranks)
    localities.push_back({index(cores, cache), index(cores, Kind::numa_node), index(cores, Kind::socket)});
  return localities;
}

HostTree::HostTree(std::span<const Locality> ranks, int me, bool is_oversubscribed) : top(ranks.size()) {
  std::iota(top.begin(), top.end(), 0);
  const std::size_t most_on_top = (is_oversubscribed ? 4 : 1) * most_in_a_group;
  for (std::size_t level = 0; top.size() > most_on_top;) {
    const auto domain_of = [&](int rank) {
      if (level == Locality().size()) return 0;  // the whole host
      // One cache may span NUMA nodes, as with sub-NUMA clustering.
      const Locality& place = ranks[rank];
      return level == 0 && place[0] >= 0 ? place[0] << 12 | (place[1] + 1) : place[level];
    };
    if (!add_level(*this, me, domain_of)) ++level;
  }
}

}  // namespace sidelane::core
