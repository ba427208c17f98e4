// The two printed forms of SIDELANE_REPORT.
#pragma once

#include <string>

#include "telemetry/counters.hpp"
#include "telemetry/profile.hpp"

namespace sidelane::mpi {

struct JobFacts {
  int ranks;
  std::string_view engine;
  std::string transports;  // rank 0's
  bool verified;
  const JobProfile* profile = nullptr;  // of an MPI program under the drop-in layer
};

// `destination` is a file, or "-" for a table on standard error, which is also what a failure to write gets.
void write_report(const Counters& totals, const JobFacts& job, const std::string& destination);

}  // namespace sidelane::mpi
