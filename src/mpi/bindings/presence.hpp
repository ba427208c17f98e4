// Finds out whether every rank has Sidelane, without sending anything to one that has not: it would take the
// message, or the collective, for the program's.
#pragma once

#include <optional>
#include <thread>

namespace sidelane::mpi {

inline constexpr const char* advice_on_absence =
    "Start every program of the job with 'sidelane run', or pass LD_PRELOAD to all hosts (mpirun -x), and "
    "give "
    "all ranks the same SIDELANE_OFFLOAD";

struct Presence {
  bool is_known = false;           // not where the launcher has no name service
  std::optional<int> absent_rank;  // one that lacks Sidelane, or has opted out
  bool is_reporter = false;        // of the absence; true on one rank
};

// Collective among the ranks that have Sidelane, which agree on whether all do.
Presence check_presence();

// If its scope, in which all ranks must meet, lasts too long, it names the likely cause and later ends the
// job.
class StartUpAlarm {
 public:
  explicit StartUpAlarm(bool ends_job);

 private:
  std::jthread thread_;
};

}  // namespace sidelane::mpi
