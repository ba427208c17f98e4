#include "mpi/ucx_finalize.hpp"

#include <chrono>
#include <thread>
#include <vector>

namespace sidelane::mpi {

using namespace std::chrono_literals;

bool library_can_hang_in_finalize() {
#ifdef MPICH_VERSION
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
  int length = 0;
  LIBRARY(MPI_Get_library_version)(text.data(), &length);
  const auto field = [all = std::string_view(text.data())](std::string_view name) {
    const std::size_t found = all.find(name);
    if (found == std::string_view::npos) return std::string_view();
    return all.substr(std::min(all.find_first_not_of(" \t", found + name.size()), all.size()));
  };
  const std::string_view version = field("MPICH Version:");
  return field("MPICH Device:").starts_with("ch4:ucx") &&
         (version.starts_with("3.") || version.starts_with("4.0") || version.starts_with("4.1"));
#else
  return false;
#endif
}

// Not MPI_Alltoall, which relays small blocks. All are posted at once and tested between naps, since ranks
// may share cores.
void exchange_with_every_rank(MPI_Comm comm) {
  constexpr int tag = 1;  // the polls probe for 0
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
  for (MPI_Request& request : requests) {
    int is_done = 0;
    while (LIBRARY(MPI_Test)(&request, &is_done, MPI_STATUS_IGNORE) == MPI_SUCCESS && is_done == 0)
      std::this_thread::sleep_for(100us);
  }
}

void pause_after_exchange() { std::this_thread::sleep_for(300ms); }

}  // namespace sidelane::mpi
