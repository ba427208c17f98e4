// MPI's functions that start the library or make communicators. MPI_Finalize, MPI_Comm_free and every form of
// MPI_Comm_dup reach us through attributes.
#include "mpi/life_cycle.hpp"

using namespace sidelane::mpi;

namespace {

int started(int result) {
  if (result == MPI_SUCCESS) LifeCycle::start();
  return result;
}

int construct(const char* function, MPI_Comm parent, const MPI_Comm* created,
              sidelane::core::FunctionRef<int()> library) {
  const NotDuplicating guard;
  const int result = library();
  Offloader* offloader = LifeCycle::offloader();
  if (result != MPI_SUCCESS || offloader == nullptr) return result;
  try {
    offloader->communicators.add_created(parent, *created);
    return result;
  } catch (const std::exception&) {
    return handle_error(function, parent);
  }
}

}  // namespace

#define CONSTRUCT(function, ...) \
  construct(#function, comm, created, [&] { return LIBRARY(function)(comm, __VA_ARGS__, created); })

extern "C" {

int MPI_Init(int* argc, char*** argv) { return started(LIBRARY(MPI_Init)(argc, argv)); }

// The engine never calls MPI, so the program gets the level that it asks for.
int MPI_Init_thread(int* argc, char*** argv, int required, int* provided) {
  return started(LIBRARY(MPI_Init_thread)(argc, argv, required, provided));
}

// For the messages about a stall.
int MPI_Comm_set_name(MPI_Comm comm, const char* name) {
  const int result = LIBRARY(MPI_Comm_set_name)(comm, name);
  if (result == MPI_SUCCESS && LifeCycle::offloader() != nullptr)
    LifeCycle::offloader()->communicators.rename(comm, name);
  return result;
}

int MPI_Comm_create(MPI_Comm comm, MPI_Group group, MPI_Comm* created) {
  return CONSTRUCT(MPI_Comm_create, group);
}

int MPI_Comm_create_group(MPI_Comm comm, MPI_Group group, int tag, MPI_Comm* created) {
  return CONSTRUCT(MPI_Comm_create_group, group, tag);
}

int MPI_Comm_split(MPI_Comm comm, int color, int key, MPI_Comm* created) {
  return CONSTRUCT(MPI_Comm_split, color, key);
}

int MPI_Comm_split_type(MPI_Comm comm, int type, int key, MPI_Info info, MPI_Comm* created) {
  return CONSTRUCT(MPI_Comm_split_type, type, key, info);
}

int MPI_Intercomm_merge(MPI_Comm comm, int high, MPI_Comm* created) {
  return CONSTRUCT(MPI_Intercomm_merge, high);
}

int MPI_Cart_create(MPI_Comm comm, int dimensions, const int* sizes, const int* periodic, int reorder,
                    MPI_Comm* created) {
  return CONSTRUCT(MPI_Cart_create, dimensions, sizes, periodic, reorder);
}

int MPI_Cart_sub(MPI_Comm comm, const int* remaining, MPI_Comm* created) {
  return CONSTRUCT(MPI_Cart_sub, remaining);
}

int MPI_Graph_create(MPI_Comm comm, int nodes, const int* index, const int* edges, int reorder,
                     MPI_Comm* created) {
  return CONSTRUCT(MPI_Graph_create, nodes, index, edges, reorder);
}

int MPI_Dist_graph_create(MPI_Comm comm, int count, const int* sources, const int* degrees,
                          const int* destinations, const int* weights, MPI_Info info, int reorder,
                          MPI_Comm* created) {
  return CONSTRUCT(MPI_Dist_graph_create, count, sources, degrees, destinations, weights, info, reorder);
}

int MPI_Dist_graph_create_adjacent(MPI_Comm comm, int in, const int* sources, const int* source_weights,
                                   int out, const int* destinations, const int* destination_weights,
                                   MPI_Info info, int reorder, MPI_Comm* created) {
  return CONSTRUCT(MPI_Dist_graph_create_adjacent, in, sources, source_weights, out, destinations,
                   destination_weights, info, reorder);
}

}  // extern "C"
