#include <sys/mman.h>
#include <cmath>
#include <filesystem>
#include <fstream>

#include "bench/common/results.hpp"
#include "bench/measure.hpp"
#include "bench/tasks.hpp"
#include "config/tuning_table.hpp"
#include "mpi/bindings/life_cycle.hpp"

namespace sidelane::bench {
namespace {

using core::Offloaded;
using core::TuningRule;

struct Best {
  const core::Algorithm* algorithm = nullptr;
  Comparison nonblocking{};
  Comparison blocking{};
  Offloaded offloaded = Offloaded::all;
};

// A nonblocking call gains overlap, so it may be a little slower alone. A blocking one must be clearly
// faster.
Offloaded verdict(const Comparison& nonblocking, const Comparison& blocking) {
  const double library = nonblocking.library.exposed;
  const bool takes_nonblocking = nonblocking.sidelane.exposed <= std::max(1.05 * library, library + 0.2);
  if (blocking.sidelane.exposed < 0.95 * blocking.library.exposed)
    return takes_nonblocking ? Offloaded::all : Offloaded::blocking;
  return takes_nonblocking ? Offloaded::nonblocking : Offloaded::none;
}

std::vector<Best> measure_algorithms(core::Collective collective, std::span<const std::uint64_t> sizes,
                                     int iterations) {
  std::vector<Best> best(sizes.size());
  for (const core::Algorithm* algorithm : algorithms_for(collective)) {
    setenv("SIDELANE_ALGORITHMS", fmt::format("{}={}", traits(collective).name, algorithm->name).c_str(), 1);
    mpi::LifeCycle::restart();
    for (std::size_t i = 0; i < sizes.size(); ++i) {
      Exercise exercise(collective, sizes[i]);
      const Comparison nonblocking = compare(exercise, {iterations, 0.03});
      if (best[i].algorithm == nullptr || nonblocking.sidelane.exposed < best[i].nonblocking.sidelane.exposed)
        best[i] = {algorithm, nonblocking};
    }
  }
  unsetenv("SIDELANE_ALGORITHMS");
  return best;
}

// Each measurement stands for the sizes that are nearest to it on a logarithmic scale. Sizes beyond twice the
// largest, or half the smallest, stay with the built-in rules, unless ranks may know unlike sizes.
std::vector<TuningRule> rules_from(TuningRule rule, std::span<const std::uint64_t> sizes,
                                   std::span<const Best> best) {
  std::vector<TuningRule> rules;
  rule.bytes.least = sizes[0] <= 8 ? 0 : sizes[0] / 2;
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    const bool is_last = i + 1 == sizes.size();
    if (!is_last && best[i].algorithm == best[i + 1].algorithm && best[i].offloaded == best[i + 1].offloaded)
      continue;
    rule.bytes.most = is_last ? 2 * sizes[i] : static_cast<std::uint64_t>(std::sqrt(sizes[i] * sizes[i + 1]));
    rule.algorithm = best[i].algorithm;
    rule.offloaded = best[i].offloaded;
    rules.push_back(rule);
    rule.bytes.least = rule.bytes.most + 1;
  }
  const core::CollectiveTraits& kind = traits(rule.collective);
  if (kind.has_agreed_size() && !kind.allows_spare_room()) return rules;
  rules.front().bytes.least = 0;
  rules.back().bytes.most = core::Bounds::unlimited;
  return rules;
}

// With rows that take them, blocking calls go where they would in a job: a named algorithm would keep them
// out of shared memory.
void measure_blocking(const TuningRule& scope, std::span<const std::uint64_t> sizes, std::span<Best> best,
                      int iterations) {
  const core::FileDescriptor table(memfd_create("tuning", MFD_CLOEXEC), "memfd_create");
  const std::string path = fmt::format("/proc/self/fd/{}", table.get());
  std::ofstream(path) << format_tuning_table(rules_from(scope, sizes, best));
  setenv("SIDELANE_TUNING", path.c_str(), 1);
  mpi::LifeCycle::restart();
  unsetenv("SIDELANE_TUNING");
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    Exercise exercise(scope.collective, sizes[i]);
    best[i].blocking = compare_blocking(exercise, iterations > 0 ? iterations : 7);
  }
}

// Ranks with unlike room must still choose alike, so such a collective gets one verdict for all sizes.
void decide(core::Collective collective, std::span<Best> best) {
  const auto mean = [&](Comparison Best::*form) {
    Comparison means{{.exposed = 1}, {.exposed = 1}};
    for (const Best& size : best) {
      means.library.exposed *= std::pow((size.*form).library.exposed, 1.0 / static_cast<double>(best.size()));
      means.sidelane.exposed *=
          std::pow((size.*form).sidelane.exposed, 1.0 / static_cast<double>(best.size()));
    }
    return means;
  };
  const Offloaded for_all = verdict(mean(&Best::nonblocking), mean(&Best::blocking));
  for (Best& size : best)
    size.offloaded =
        traits(collective).allows_spare_room() ? for_all : verdict(size.nonblocking, size.blocking);
}

}  // namespace

void tune(const Options& options, const core::Bootstrap& job) {
  std::vector<TuningRule> kept;
  job.run_or_fail_all([&] {
    if (job.rank() != 0) return;
    check_writable(options.table);
    std::error_code is_absent;
    const bool has_rules = std::filesystem::file_size(options.table, is_absent) > 0 && !is_absent;
    if (has_rules) kept = core::parse_tuning_table(core::read_tuning_file(options.table), options.table);
  });
  const auto ranks = static_cast<std::uint64_t>(job.size());
  const auto hosts =
      static_cast<std::uint64_t>(mpi::LifeCycle::offloader()->context.world().topology().hosts->count());

  std::vector<TuningRule> rules;
  for (std::size_t i = 0; i < options.collectives.size(); ++i) {
    const TuningRule scope{options.collectives[i], {ranks, ranks}, {hosts, hosts}};
    const core::CollectiveTraits& kind = traits(scope.collective);
    if (job.rank() == 0)
      core::say(fmt::format("measuring {} ({} of {})", kind.name, i + 1, options.collectives.size()));
    // Where ranks share no size, one row serves all sizes, and the middle one is measured for it.
    std::vector<std::uint64_t> sizes = options.sizes;
    if (!kind.has_agreed_size()) sizes = {sizes[sizes.size() / 2]};
    std::vector<Best> best = measure_algorithms(scope.collective, sizes, options.iterations);
    measure_blocking(scope, sizes, best, options.iterations);
    decide(scope.collective, best);
    const std::vector<TuningRule> found = rules_from(scope, sizes, best);
    rules.insert(rules.end(), found.begin(), found.end());
    // New rows come first, so an old one that they only partly cover still serves the rest.
    std::erase_if(kept, [&](const TuningRule& old) {
      return old.collective == scope.collective && old.ranks == scope.ranks && old.hosts == scope.hosts &&
             old.bytes.least >= found.front().bytes.least && old.bytes.most <= found.back().bytes.most;
    });
  }
  if (job.rank() != 0) return;
  rules.insert(rules.end(), kept.begin(), kept.end());
  replace_file(options.table, format_tuning_table(rules));
  core::say(fmt::format("wrote {}; use it with SIDELANE_TUNING={}", options.table,
                        std::filesystem::absolute(options.table).string()));
}

}  // namespace sidelane::bench
