// What Sidelane did for a program and what else would help, going by the report's measurements.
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

// Its user may be unable to change a program, so settings come first and changes of code last. There is no
// `profile` on the native API or on a compatibility library.
std::vector<Advice> advise(const Counters& totals, const Profile* profile, int ranks);
std::string summarise(const Counters& totals, const Profile& profile, int ranks);

}  // namespace sidelane::mpi
