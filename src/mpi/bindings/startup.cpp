// MPI's functions that start and end the library, or make communicators. The end of the runtime and of a team
// reaches us through attributes.
#include <cstdlib>

#include "mpi/bindings/life_cycle.hpp"
#include "mpi/interpose/entry_point.hpp"
#include "mpi/progress/thread_level.hpp"

using namespace sidelane::mpi;

namespace {

int started(int result) {
  if (result == MPI_SUCCESS) LifeCycle::start();
  return result;
}

// The progress thread needs MPI_THREAD_MULTIPLE. The program is told no more than it has asked for.
int init_for_progress(int* argc, char*** argv, int required, int* provided) {
  const int result = LIBRARY(MPI_Init_thread)(argc, argv, MPI_THREAD_MULTIPLE, provided);
  if (result == MPI_SUCCESS) ThreadLevel::shown = *provided = std::min(*provided, required);
  return result;
}

// With these, a user chooses the level that MPI_Init gives.
bool has_default_level() {
  return std::getenv("OMPI_MPI_THREAD_LEVEL") != nullptr ||
         std::getenv("MPIR_CVAR_DEFAULT_THREAD_LEVEL") != nullptr;
}

int construct(const char* function, std::optional<MPI_Comm> parent, const MPI_Comm* created,
              sidelane::core::FunctionRef<int()> library) {
  const Constructing scope(std::nullopt);
  const int result = library();
  Offloader* offloader = LifeCycle::offloader();
  if (result != MPI_SUCCESS || offloader == nullptr) return result;
  try {
    parent ? offloader->communicators.add_created(*parent, *created)
           : offloader->communicators.add_created(*created);
    return result;
  } catch (const std::exception&) {
    return handle_error(function, parent.value_or(*created));
  }
}

}  // namespace

#define CONSTRUCT(function, ...) \
  construct(#function, comm, created, [&] { return LIBRARY(function)(comm, __VA_ARGS__, created); })

// A tool's wrapper may find its own way to the library, so we start after it if we have not started under it.
DECLARE_ENTRY_POINT(MPI_Init, (int* argc, char*** argv))
extern "C" int MPI_Init(int* argc, char*** argv) { return started(NEXT(MPI_Init)(argc, argv)); }
extern "C" int PMPI_Init(int* argc, char*** argv) { return started(IMPLEMENTATION(MPI_Init)(argc, argv)); }
static int implement_MPI_Init(int* argc, char*** argv) {
  int provided = 0;
  LifeCycle::prepare();
  return started(LifeCycle::insists_on_progress() && !has_default_level()
                     ? init_for_progress(argc, argv, MPI_THREAD_SINGLE, &provided)
                     : LIBRARY(MPI_Init)(argc, argv));
}

DECLARE_ENTRY_POINT(MPI_Init_thread, (int* argc, char*** argv, int required, int* provided))
extern "C" int MPI_Init_thread(int* argc, char*** argv, int required, int* provided) {
  return started(NEXT(MPI_Init_thread)(argc, argv, required, provided));
}
extern "C" int PMPI_Init_thread(int* argc, char*** argv, int required, int* provided) {
  return started(IMPLEMENTATION(MPI_Init_thread)(argc, argv, required, provided));
}
static int implement_MPI_Init_thread(int* argc, char*** argv, int required, int* provided) {
  LifeCycle::prepare();
  const bool raises =
      LifeCycle::insists_on_progress() && provided != nullptr && required >= MPI_THREAD_SINGLE;
  return started(raises ? init_for_progress(argc, argv, required, provided)
                        : LIBRARY(MPI_Init_thread)(argc, argv, required, provided));
}

OBSERVED_ENTRY_POINT(MPI_Query_thread, (int* provided), (provided)) {
  const int result = LIBRARY(MPI_Query_thread)(provided);
  if (result == MPI_SUCCESS && ThreadLevel::shown) *provided = *ThreadLevel::shown;
  return result;
}

// MPICH stops locking before it deletes any attribute, so the thread must be gone by then.
REGISTER_ENTRY_POINT(MPI_Finalize, (), true)
extern "C" int MPI_Finalize() {
  LifeCycle::stop_progress();  // a tool's wrapper may not lead back to us
  return NEXT(MPI_Finalize)();
}
extern "C" int PMPI_Finalize() { return IMPLEMENTATION(MPI_Finalize)(); }
static int implement_MPI_Finalize() {
  LifeCycle::stop_progress();
  return LIBRARY(MPI_Finalize)();
}

// For the messages about a stall.
ENTRY_POINT_WITH_PMPI(MPI_Comm_set_name, (MPI_Comm comm, const char* name), (comm, name)) {
  const int result = LIBRARY(MPI_Comm_set_name)(comm, name);
  if (result == MPI_SUCCESS && LifeCycle::offloader() != nullptr)
    LifeCycle::offloader()->communicators.rename(comm, name);
  return result;
}

ENTRY_POINT_WITH_PMPI(MPI_Comm_dup, (MPI_Comm comm, MPI_Comm* created), (comm, created)) {
  const Constructing scope(comm);
  return LIBRARY(MPI_Comm_dup)(comm, created);
}

ENTRY_POINT_WITH_PMPI(MPI_Comm_dup_with_info, (MPI_Comm comm, MPI_Info info, MPI_Comm* created),
                      (comm, info, created)) {
  const Constructing scope(comm);
  return LIBRARY(MPI_Comm_dup_with_info)(comm, info, created);
}

ENTRY_POINT_WITH_PMPI(MPI_Comm_idup, (MPI_Comm comm, MPI_Comm* created, MPI_Request* request),
                      (comm, created, request)) {
  const Constructing scope(comm);
  return LIBRARY(MPI_Comm_idup)(comm, created, request);
}

ENTRY_POINT_WITH_PMPI(MPI_Comm_idup_with_info,
                      (MPI_Comm comm, MPI_Info info, MPI_Comm* created, MPI_Request* request),
                      (comm, info, created, request)) {
  const Constructing scope(comm);
  return LIBRARY(MPI_Comm_idup_with_info)(comm, info, created, request);
}

ENTRY_POINT_WITH_PMPI(MPI_Comm_create_from_group,
                      (MPI_Group group, const char* tag, MPI_Info info, MPI_Errhandler handler,
                       MPI_Comm* created),
                      (group, tag, info, handler, created)) {
  const auto library = [&] {
    return LIBRARY(MPI_Comm_create_from_group)(group, tag, info, handler, created);
  };
  // In Open MPI a session has a thread level of its own, and its communicators outlive MPI_Finalize and us.
  return is_derived_from_mpich() ? construct("MPI_Comm_create_from_group", std::nullopt, created, library)
                                 : library();
}

ENTRY_POINT_WITH_PMPI(MPI_Comm_create, (MPI_Comm comm, MPI_Group group, MPI_Comm* created),
                      (comm, group, created)) {
  return CONSTRUCT(MPI_Comm_create, group);
}

ENTRY_POINT_WITH_PMPI(MPI_Comm_create_group, (MPI_Comm comm, MPI_Group group, int tag, MPI_Comm* created),
                      (comm, group, tag, created)) {
  return CONSTRUCT(MPI_Comm_create_group, group, tag);
}

ENTRY_POINT_WITH_PMPI(MPI_Comm_split, (MPI_Comm comm, int color, int key, MPI_Comm* created),
                      (comm, color, key, created)) {
  return CONSTRUCT(MPI_Comm_split, color, key);
}

ENTRY_POINT_WITH_PMPI(MPI_Comm_split_type,
                      (MPI_Comm comm, int type, int key, MPI_Info info, MPI_Comm* created),
                      (comm, type, key, info, created)) {
  return CONSTRUCT(MPI_Comm_split_type, type, key, info);
}

ENTRY_POINT_WITH_PMPI(MPI_Intercomm_merge, (MPI_Comm comm, int high, MPI_Comm* created),
                      (comm, high, created)) {
  return CONSTRUCT(MPI_Intercomm_merge, high);
}

ENTRY_POINT_WITH_PMPI(MPI_Cart_create,
                      (MPI_Comm comm, int dimensions, const int* sizes, const int* periodic, int reorder,
                       MPI_Comm* created),
                      (comm, dimensions, sizes, periodic, reorder, created)) {
  return CONSTRUCT(MPI_Cart_create, dimensions, sizes, periodic, reorder);
}

ENTRY_POINT_WITH_PMPI(MPI_Cart_sub, (MPI_Comm comm, const int* remaining, MPI_Comm* created),
                      (comm, remaining, created)) {
  return CONSTRUCT(MPI_Cart_sub, remaining);
}

ENTRY_POINT_WITH_PMPI(MPI_Graph_create,
                      (MPI_Comm comm, int nodes, const int* index, const int* edges, int reorder,
                       MPI_Comm* created),
                      (comm, nodes, index, edges, reorder, created)) {
  return CONSTRUCT(MPI_Graph_create, nodes, index, edges, reorder);
}

ENTRY_POINT_WITH_PMPI(MPI_Dist_graph_create,
                      (MPI_Comm comm, int count, const int* sources, const int* degrees,
                       const int* destinations, const int* weights, MPI_Info info, int reorder,
                       MPI_Comm* created),
                      (comm, count, sources, degrees, destinations, weights, info, reorder, created)) {
  return CONSTRUCT(MPI_Dist_graph_create, count, sources, degrees, destinations, weights, info, reorder);
}

ENTRY_POINT_WITH_PMPI(MPI_Dist_graph_create_adjacent,
                      (MPI_Comm comm, int in, const int* sources, const int* source_weights, int out,
                       const int* destinations, const int* destination_weights, MPI_Info info, int reorder,
                       MPI_Comm* created),
                      (comm, in, sources, source_weights, out, destinations, destination_weights, info,
                       reorder, created)) {
  return CONSTRUCT(MPI_Dist_graph_create_adjacent, in, sources, source_weights, out, destinations,
                   destination_weights, info, reorder);
}
