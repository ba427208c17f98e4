// What a program could do better, going by the report's measurements.
#pragma once

#include <string>
#include <vector>

#include "telemetry/counters.hpp"

namespace sidelane::mpi {

struct Advice {
  std::string_view kind;
  std::string text;
};

std::vector<Advice> advise(const Counters& totals, int ranks, bool is_mpi);

}  // namespace sidelane::mpi
