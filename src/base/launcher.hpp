// What a job's launcher tells a process that cannot ask MPI.
#pragma once

#include <cstdlib>
#include <string_view>

namespace sidelane::core {

inline bool is_started_by_open_mpi() { return std::getenv("OMPI_COMM_WORLD_SIZE") != nullptr; }
// The mpirun of MPICH, MVAPICH and Intel MPI.
inline bool is_started_by_hydra() { return std::getenv("MPI_LOCALNRANKS") != nullptr; }

// Also true without a launcher. Slurm's variable comes last, since an mpirun inside a job passes on that of
// its own daemons.
inline bool is_first_rank_of_launcher() {
  for (const char* variable : {"PMIX_RANK", "PMI_RANK", "PALS_RANKID", "SLURM_PROCID"}) {
    if (const char* rank = std::getenv(variable)) return std::string_view(rank) == "0";
  }
  return true;
}

}  // namespace sidelane::core
