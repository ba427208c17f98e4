// The meter as an MPI job sets it up.
#pragma once

#include "api/meter.hpp"
#include "mpi/abi/library.hpp"

namespace sidelane::mpi {

class Reporter : public core::Meter {
 public:
  Reporter(const core::Bootstrap& bootstrap, const core::Configuration& settings);

  // For a runtime that sees all of the program's calls.
  void add_profile();
  // Null unless it has been added, and there is to be a report.
  Profile* profile() { return profile_.get(); }

  // Collective.
  void finish_without_engine(MPI_Comm comm);

 private:
  bool is_reported_;
};

}  // namespace sidelane::mpi
