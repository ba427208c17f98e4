#include "mpi/ucx_finalize.hpp"

#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <vector>

#include "base/backoff.hpp"

namespace sidelane::mpi {

#ifdef MPICH_VERSION
namespace {

bool can_hang_in_finalize(std::string_view library) {
  const auto field = [&](std::string_view name) {
    const std::size_t found = library.find(name);
    if (found == std::string_view::npos) return std::string_view();
    return library.substr(std::min(library.find_first_not_of(" \t", found + name.size()), library.size()));
  };
  const std::string_view version = field("MPICH Version:");
  return field("MPICH Device:").starts_with("ch4:ucx") &&
         (version.starts_with("3.") || version.starts_with("4.0") || version.starts_with("4.1"));
}

// Not MPI_Alltoall, which relays small blocks. All are posted at once and tested between naps, since ranks
// may share cores.
void exchange_with_every_rank(MPI_Comm comm) {
  constexpr int tag = 1;
  int rank = 0;
  int size = 0;
  LIBRARY(MPI_Comm_rank)(comm, &rank);
  LIBRARY(MPI_Comm_size)(comm, &size);
  std::vector<MPI_Request> requests;
  for (int step = 1; step < size; ++step) {
    const int peer = (rank + step) % size;
    LIBRARY(MPI_Irecv)(nullptr, 0, MPI_BYTE, peer, tag, comm, &requests.emplace_back());
    LIBRARY(MPI_Isend)(nullptr, 0, MPI_BYTE, peer, tag, comm, &requests.emplace_back());
  }
  core::Backoff backoff;
  for (MPI_Request& request : requests) {
    int is_done = 0;
    while (LIBRARY(MPI_Test)(&request, &is_done, MPI_STATUS_IGNORE) == MPI_SUCCESS && is_done == 0)
      backoff.pause(core::backoff::unsignalled);
  }
}

// Later versions wait in this barrier themselves, and no MPI function leads to it. The library has no
// request open on the launcher's socket between its calls, and speaks PMI-1 there unless it was built
// otherwise.
void wait_in_launchers_barrier() {
  const char* given = std::getenv("PMI_FD");
  if (given == nullptr) return;
  const int socket = std::atoi(given);
  constexpr std::string_view request = "cmd=barrier_in\n";
  if (TEMP_FAILURE_RETRY(write(socket, request.data(), request.size())) < 0) return;
  for (char letter = 0; letter != '\n' && TEMP_FAILURE_RETRY(read(socket, &letter, 1)) == 1;) {
  }
}

}  // namespace

void prepare_ucx_for_finalize(MPI_Comm comm, bool is_whole_job) {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
  int length = 0;
  LIBRARY(MPI_Get_library_version)(text.data(), &length);
  const std::string_view library = text.data();
  if (!can_hang_in_finalize(library)) return;
  exchange_with_every_rank(comm);
  if (is_whole_job && library.find("--with-pmi") == std::string_view::npos) wait_in_launchers_barrier();
}
#else
void prepare_ucx_for_finalize(MPI_Comm /*comm*/, bool /*is_whole_job*/) {}
#endif

}  // namespace sidelane::mpi
