// What one MPI call moves on this rank. Only for calls that have succeeded, whose arguments are valid.
#pragma once

#include "mpi/arguments.hpp"
#include "telemetry/profile.hpp"

namespace sidelane::mpi {

struct Transfer {
  static constexpr int many_peers = -1;

  CallKind kind{};
  std::uint64_t bytes = 0;  // of a collective, the larger buffer
  MPI_Comm comm{};          // none if the call does not name it
  int peer = many_peers;
  int ranks = 0;  // of a collective
  bool is_offloaded = false;
  bool has_user_operation = false;
};

inline std::uint64_t bytes_of(std::int64_t count, MPI_Datatype type) {
  MPI_Count size = 0;
  if (count > 0) LIBRARY(MPI_Type_size_x)(type, &size);
  return count * size;
}

inline Transfer message(CallKind kind, std::int64_t count, MPI_Datatype type, int peer, MPI_Comm comm) {
  return {kind, peer == MPI_PROC_NULL ? 0 : bytes_of(count, type), comm, peer};
}

// Of a receive that has ended, which may be less than was posted.
std::uint64_t received_bytes(const MPI_Status& status);

// Of one that the library has run.
Transfer collective_transfer(const CallSite& site, const Arguments& arguments);

}  // namespace sidelane::mpi
