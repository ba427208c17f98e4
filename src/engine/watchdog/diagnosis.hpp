// The words in which a stall is reported, on every back end.
#pragma once

#include <span>
#include <string>

#include "transport/transport.hpp"

namespace sidelane::core {

struct StallLimits {
  Clock::duration warn_after{};  // zero for never
  Clock::duration timeout{};
  const char* timeout_name = "SIDELANE_TIMEOUT";

  // For a call whose own timeout may be zero, for none.
  [[nodiscard]] StallLimits with_timeout(Clock::duration own) const {
    return own > Clock::duration() ? StallLimits{warn_after, own, "the team's timeout"} : *this;
  }
};

// Where a rank is with a call. `passed`: it has gone on to later calls, and does not recall this one.
enum class CallState : std::uint16_t { silent, absent, passed, waiting, finished };

struct Diagnosis {
  // Both lists are by rank of the team.
  Diagnosis(std::span<const CallState> states, PeerSpan peers, Clock::duration quiet,
            const StallLimits& limits);

  std::string text;     // for the error
  std::string outcome;  // what follows it in the warning
  bool fails = false;
};

}  // namespace sidelane::core
