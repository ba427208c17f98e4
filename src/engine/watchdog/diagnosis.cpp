#include "engine/watchdog/diagnosis.hpp"

#include <vector>

#include "base/error.hpp"
#include "base/text.hpp"

namespace sidelane::core {
namespace {

// Empty if no rank is in that state.
std::string ranks_in(CallState state, std::span<const CallState> states, PeerSpan peers) {
  std::vector<int> ranks;
  std::vector<int> of_job;
  for (int rank = 0; rank < std::ssize(states); ++rank) {
    if (states[rank] != state) continue;
    ranks.push_back(rank);
    of_job.push_back(static_cast<int>(peers[rank]));
  }
  if (ranks.empty()) return {};
  return format_ranks(ranks) + (ranks == of_job ? "" : fmt::format(" (the job's {})", format_ranks(of_job)));
}

}  // namespace

Diagnosis::Diagnosis(std::span<const CallState> states, PeerSpan peers, Clock::duration quiet,
                     const StallLimits& limits)
    : outcome(". It goes on waiting; SIDELANE_TIMEOUT would end it.") {
  std::string faults;
  for (const auto& [state, fault] :
       {std::pair(CallState::absent, "never posted by"), std::pair(CallState::silent, "no answer from"),
        std::pair(CallState::passed, "skipped, or long finished, by")}) {
    const std::string ranks = ranks_in(state, states, peers);
    if (!ranks.empty()) faults += fmt::format("{}{} {}", faults.empty() ? "" : "; ", fault, ranks);
  }
  text = fmt::format("no progress for {:.0f} s: {}; only waiting: {}", seconds(quiet),
                     faults.empty() ? "all ranks have posted it and answer, so suspect the network" : faults,
                     ranks_in(CallState::waiting, states, peers));
  if (limits.timeout == Clock::duration()) return;
  fails = quiet >= limits.timeout;
  outcome =
      fails ? fmt::format(". It fails, as {} has passed.", limits.timeout_name) : ". It goes on waiting.";
}

}  // namespace sidelane::core
