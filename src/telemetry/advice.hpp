// What may be worth trying, going by the times that one run has shown. Only a second run can show a gain.
#pragma once

#include <string>
#include <vector>

#include "telemetry/counters.hpp"
#include "telemetry/profile.hpp"

namespace sidelane::mpi {

struct Advice {
  std::string_view kind;
  std::string text;
};

// Its user may be unable to change a program, so settings come first and changes of code last.
std::vector<Advice> advise(const Counters& totals, const JobProfile& profile);
std::string summarise(const Counters& totals, const JobProfile& profile);

}  // namespace sidelane::mpi
