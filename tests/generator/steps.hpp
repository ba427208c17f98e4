// Runs the steps of a program.
#pragma once

#include <functional>

#include "communicators.hpp"

namespace generator {

void run_collective(const Step& step, Communicators& communicators);

// Each rank sends to the next.
void run_ring(const Step& step, const Team& team);
// Each rank puts into the next one's window, adds to it, or gets from it.
void run_window(const Step& step, const Team& team);
// A child writes into its copy of memory from MPI_Alloc_mem.
void run_fork(const Step& step);

// A transfer must end although one of its two ranks only makes collectives, and never has to wait in them.
void run_busy(const Step& step, const Team& team);
void run_busy_message(const Step& step, const Team& team);
void run_busy_get(const Step& step, const Team& team);
// Each rank calls `start` after a few sums. They go on until all but the busy rank have ended its request.
void sum_until_done(const Team& team, int busy, const std::function<MPI_Request*()>& start);

}  // namespace generator
