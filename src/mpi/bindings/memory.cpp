// MPI_Alloc_mem returns memory that peers on the host map and that the network keeps registered.
#include "api/arena.hpp"
#include "mpi/bindings/life_cycle.hpp"
#include "mpi/interpose/entry_point.hpp"

using namespace sidelane;
using namespace sidelane::mpi;

namespace {

// Never destroyed: a program may use its buffers until it exits.
core::Arena& arena() {
  static auto* const instance = new core::Arena();
  return *instance;
}

// A hint may ask for an alignment or a kind of memory that only the library knows.
bool has_hints(MPI_Info info) {
  int keys = 0;
  return info != MPI_INFO_NULL && (LIBRARY(MPI_Info_get_nkeys)(info, &keys) != MPI_SUCCESS || keys > 0);
}

core::ProgressDriver* running_engine() {
  Offloader* offloader = LifeCycle::offloader();
  return offloader != nullptr ? &offloader->context.engine() : nullptr;
}

}  // namespace

// Whatever the arena cannot give, the library may.
ENTRY_POINT(MPI_Alloc_mem, (MPI_Aint bytes, MPI_Info info, void* result), (bytes, info, result)) {
  core::ProgressDriver* engine = running_engine();
  void* memory = nullptr;
  if (engine != nullptr && bytes > 0 && result != nullptr && !has_hints(info))
    memory = arena().allocate(*engine, bytes);
  if (memory == nullptr) return LIBRARY(MPI_Alloc_mem)(bytes, info, result);
  *static_cast<void**>(result) = memory;
  return MPI_SUCCESS;
}

ENTRY_POINT_WITH_PMPI(MPI_Free_mem, (void* memory), (memory)) {
  return arena().free(running_engine(), memory) ? MPI_SUCCESS : LIBRARY(MPI_Free_mem)(memory);
}
