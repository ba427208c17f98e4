// A program's life, from MPI_Init to MPI_Finalize.
#pragma once

#include "step.hpp"

namespace generator {

// Steps that run again while the process ends do so after this returns, and then MPI_Finalize comes after
// them.
void run_program(std::vector<Step> steps);

}  // namespace generator
