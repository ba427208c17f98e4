#include "algorithms/selection.hpp"

#include <array>

#include "base/error.hpp"

namespace sidelane::core {
namespace {

constexpr std::uint64_t any = ~std::uint64_t{0};

struct Rule {
  Pattern pattern;
  std::string_view algorithm;
  std::uint64_t max_bytes = any;
  std::uint64_t max_bytes_per_rank = any;  // rings and chains need data in proportion to their length
  int min_ranks = 1;
  bool needs_shared_hosts = false;  // several hosts, some with several ranks
  std::uint64_t max_bytes_per_rank_of_a_host = any;
};

// The first rule that fits wins; each pattern's last one fits everything.
// clang-format off
constexpr auto rules = std::to_array<Rule>({
  {Pattern::barrier,            "dissemination"},
  {Pattern::bcast,              "host_aware",         any,       any,      1, true},
  {Pattern::bcast,              "knomial",            any,       128 * KiB},
  {Pattern::bcast,              "pipelined"},
  {Pattern::gather,             "binomial",           1 * KiB,   any,      16},
  {Pattern::gather,             "linear"},
  {Pattern::scatter,            "binomial",           1 * KiB,   any,      16},
  {Pattern::scatter,            "linear"},
  {Pattern::allgather,          "bruck",              16 * KiB,  any,      4},
  {Pattern::allgather,          "ring"},
  {Pattern::alltoall,           "host_aware",         256,       any,      8, true},
  {Pattern::alltoall,           "bruck",              256,       any,      8},
  {Pattern::alltoall,           "pairwise"},
  {Pattern::reduce,             "binomial",           any,       128 * KiB},
  {Pattern::reduce,             "pipelined"},
  {Pattern::allreduce,          "host_aware",         8 * KiB,   any,      1, true},
  {Pattern::allreduce,          "host_aware",         any,       any,      1, true, 512},
  {Pattern::allreduce,          "multi_leader",       any,       any,      1, true},
  {Pattern::allreduce,          "recursive_doubling", 12 * KiB},
  {Pattern::allreduce,          "rabenseifner",       16 * KiB,  any,      4096},
  {Pattern::allreduce,          "recursive_doubling", 16 * KiB},
  {Pattern::allreduce,          "rabenseifner",       any,       64 * KiB},
  {Pattern::allreduce,          "ring"},
  {Pattern::reduce_scatter,     "recursive_halving",  16 * KiB,  any,      4},
  {Pattern::reduce_scatter,     "ring"},
  {Pattern::scan,               "recursive_doubling", any,       128 * KiB},
  {Pattern::scan,               "pipelined"},
  {Pattern::exscan,             "recursive_doubling", any,       128 * KiB},
  {Pattern::exscan,             "pipelined"},
  {Pattern::neighbor_allgather, "direct"},
  {Pattern::neighbor_alltoall,  "direct"},
});
// clang-format on

bool fits(const Rule& rule, std::uint64_t bytes, const Hosts& hosts) {
  const bool shares_hosts = hosts.count() > 1 && hosts.count() < hosts.ranks();
  return bytes <= rule.max_bytes && bytes / hosts.ranks() <= rule.max_bytes_per_rank &&
         bytes * hosts.count() / hosts.ranks() <= rule.max_bytes_per_rank_of_a_host &&
         hosts.ranks() >= rule.min_ranks && (shares_hosts || !rule.needs_shared_hosts);
}

bool covers(const TuningRule& rule, const Hosts& hosts) {
  return rule.ranks.holds(hosts.ranks()) && rule.hosts.holds(hosts.count());
}

}  // namespace

Selection::Selection(const std::vector<TuningRule>& given) {
  for (const TuningRule& rule : given) rules_[static_cast<std::size_t>(rule.collective)].push_back(rule);
}

std::optional<Offloaded> Selection::offloaded(Collective collective, const Hosts& hosts,
                                              FunctionRef<std::uint64_t()> bytes) const {
  std::optional<std::uint64_t> size;
  for (const TuningRule& rule : rules_[static_cast<std::size_t>(collective)]) {
    if (!rule.offloaded || !covers(rule, hosts)) continue;
    if (!size) size = bytes();
    if (rule.bytes.holds(*size)) return *rule.offloaded;
  }
  return std::nullopt;
}

bool Selection::has_override(const Shape& shape) const {
  const std::vector<TuningRule>& given = rules_[static_cast<std::size_t>(shape.collective)];
  return std::any_of(given.begin(), given.end(), [&](const TuningRule& rule) {
    return !rule.offloaded && rule.bytes.holds(shape.agreed_bytes());
  });
}

const Algorithm& Selection::choose(const Shape& shape, const Hosts& hosts) const {
  const std::uint64_t bytes = shape.agreed_bytes();
  for (const TuningRule& rule : rules_[static_cast<std::size_t>(shape.collective)]) {
    if (covers(rule, hosts) && rule.bytes.holds(bytes)) return *rule.algorithm;
  }
  const std::vector<const Algorithm*> candidates = algorithms_for(shape.collective);
  for (const Rule& rule : rules) {
    if (rule.pattern != traits(shape.collective).pattern || !fits(rule, bytes, hosts)) continue;
    for (const Algorithm* candidate : candidates) {
      if (candidate->name == rule.algorithm) return *candidate;
    }
  }
  panic("the selection table has a gap");
}

}  // namespace sidelane::core
