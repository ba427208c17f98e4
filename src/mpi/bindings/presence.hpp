// Finds out whether every rank has Sidelane, without sending anything to one that has not: it would take the
// message, or the collective, for the program's.
#pragma once

#include <optional>
#include <thread>

namespace sidelane::mpi {

inline constexpr const char* advice_on_absence =
    "Start every program of the job with 'sidelane run', or pass LD_PRELOAD to all hosts (mpirun -x)";

struct Absence {
  int rank;          // one that lacks Sidelane
  bool is_reporter;  // true on one of those that have it
};

// Collective among the ranks that have Sidelane, which agree on whether all do. Where the launcher has no
// name service, it takes that for granted.
std::optional<Absence> find_absent_rank();

// Names the likely cause if its scope, in which all ranks must meet, lasts too long.
class StartUpAlarm {
 public:
  StartUpAlarm();

 private:
  std::jthread thread_;
};

}  // namespace sidelane::mpi
