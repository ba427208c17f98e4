#include "telemetry/advice.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

namespace sidelane::mpi {
namespace {

// Less is not worth a change to the program.
constexpr double least_share = 0.1;
constexpr double least_seconds_per_rank = 0.01;

struct Loss {
  double percent;            // of the run
  std::string_view largest;  // the collective that lost most
};

// A barrier is left out: it has no data to send early, and only shows that ranks are out of step.
std::optional<Loss> notable_loss(const Counters& totals, Counters::Measure measure, int ranks) {
  double seconds = 0;
  double most = 0;
  std::string_view largest;
  for (std::size_t i = 0; i < core::call_count; ++i) {
    const auto collective = static_cast<core::Collective>(i);
    if (collective == core::Collective::barrier) continue;
    const double own = totals.seconds(collective, measure);
    seconds += own;
    if (own <= most) continue;
    most = own;
    largest = traits(collective).name;
  }
  if (seconds < least_share * totals.run_seconds() || seconds < least_seconds_per_rank * ranks)
    return std::nullopt;
  // Several threads of a rank can wait at the same time.
  return Loss{100 * std::min(1.0, seconds / totals.run_seconds()), largest};
}

bool works_in_background(const Counters& totals) {
  for (std::size_t i = 0; i < core::call_count; ++i) {
    if (totals.get(static_cast<core::Collective>(i), Counters::Measure::hidden_ns) > 0) return true;
  }
  return false;
}

}  // namespace

std::vector<Advice> advise(const Counters& totals, int ranks) {
  std::vector<Advice> advice;
  if (const auto loss = notable_loss(totals, Counters::Measure::blocking_ns, ranks)) {
    advice.push_back(
        {"blocking",
         fmt::format(
             "The program spends {0:.0f}% of its time in blocking collectives, most of it in {1}. "
             "Post a nonblocking {1} as soon as its data is ready, and wait when the result is needed.",
             loss->percent, loss->largest)});
  }
  if (const auto loss = notable_loss(totals, Counters::Measure::waited_at_once_ns, ranks)) {
    advice.push_back(
        {"waits_at_once",
         fmt::format(
             "The program spends {:.0f}% of its time waiting at once after a post, most of it for {}. "
             "Put work that does not need the result between the post and the wait.",
             loss->percent, loss->largest)});
  }
  const std::uint64_t sharing = totals.get(Counters::JobMeasure::ranks_sharing_a_core);
  if (sharing > 0 && works_in_background(totals)) {
    advice.push_back(
        {"shared_core",
         fmt::format("On {} of {} ranks, engine and rank share a core, so what the engine does is taken from "
                     "the program. Leave a core free on each host, or run the engine on a DPU.",
                     sharing, ranks)});
  }
  return advice;
}

}  // namespace sidelane::mpi
