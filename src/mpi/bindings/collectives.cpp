// MPI's collectives: each in its blocking, nonblocking and persistent form, and again with large counts.
#include "mpi/runtime.hpp"

using namespace sidelane::mpi;
using sidelane::core::Collective;

namespace {

int enter(const CallSite& site, const Arguments& arguments, MPI_Request* request, LibraryCall library) {
  Runtime* runtime = Runtime::get();
  return runtime != nullptr ? runtime->collective(site, arguments, request, library) : library(request);
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and parameter lists
#define LIST(...) __VA_ARGS__

// `parameters` and `names` are in parentheses and end with the communicator; the rest initialises an
// Arguments.
#define THREE_FORMS(kind, Blocking, Nonblocking, Persistent, parameters, names, ...)                  \
  extern "C" int Blocking(LIST parameters) {                                                          \
    return enter({#Blocking, Collective::kind, Mode::blocking, comm}, {__VA_ARGS__}, nullptr,         \
                 [&](MPI_Request*) { return LIBRARY(Blocking)(LIST names); });                        \
  }                                                                                                   \
  extern "C" int Nonblocking(LIST parameters, MPI_Request* request) {                                 \
    return enter({#Nonblocking, Collective::kind, Mode::nonblocking, comm}, {__VA_ARGS__}, request,   \
                 [&](MPI_Request* result) { return LIBRARY(Nonblocking)(LIST names, result); });      \
  }                                                                                                   \
  extern "C" int Persistent(LIST parameters, MPI_Info info, MPI_Request* request) {                   \
    return enter({#Persistent, Collective::kind, Mode::persistent, comm}, {__VA_ARGS__}, request,     \
                 [&](MPI_Request* result) { return LIBRARY(Persistent)(LIST names, info, result); }); \
  }

#if defined(OPEN_MPI) && OMPI_MAJOR_VERSION < 5
#define PLAIN(kind, Name, ...) THREE_FORMS(kind, MPI_##Name, MPI_I##kind, MPIX_##Name##_init, __VA_ARGS__)
#else
#define PLAIN(kind, Name, ...) THREE_FORMS(kind, MPI_##Name, MPI_I##kind, MPI_##Name##_init, __VA_ARGS__)
#endif
#define LARGE(kind, Name, ...) \
  THREE_FORMS(kind, MPI_##Name##_c, MPI_I##kind##_c, MPI_##Name##_init_c, __VA_ARGS__)

// A buffer's parameters, and their names, in the regular, v and w forms.
#define BUFFER(Void, Count, b) Void *b, Count b##_count, MPI_Datatype b##_type
#define BUFFER_V(Void, Count, Offset, b) \
  Void *b, const Count *b##_count, const Offset *b##_offsets, MPI_Datatype b##_type
#define BUFFER_W(Void, Count, Offset, b) \
  Void *b, const Count *b##_count, const Offset *b##_offsets, const MPI_Datatype *b##_type
#define ONE(b) b, b##_count, b##_type
#define MANY(b) b, b##_count, b##_offsets, b##_type

#define UNROOTED(DEFINE, kind, Name, SEND, RECEIVE, SENT, RECEIVED)                               \
  DEFINE(kind, Name, (SEND, RECEIVE, MPI_Comm comm), (SENT(in), RECEIVED(out), comm), {SENT(in)}, \
         {RECEIVED(out)})
#define ROOTED(DEFINE, kind, Name, SEND, RECEIVE, SENT, RECEIVED)                                     \
  DEFINE(kind, Name, (SEND, RECEIVE, int root, MPI_Comm comm), (SENT(in), RECEIVED(out), root, comm), \
         {SENT(in)}, {RECEIVED(out)}, root)
#define REDUCTION(DEFINE, kind, Name, Count)                                                                \
  DEFINE(kind, Name, (const void* in, void* out, Count count, MPI_Datatype type, MPI_Op op, MPI_Comm comm), \
         (in, out, count, type, op, comm), {in, count, type}, {out, count, type}, 0, op)

// clang-format off
#define COLLECTIVES(DEFINE, Count, Offset)                                                                                \
  ROOTED(DEFINE, gather, Gather, BUFFER(const void, Count, in), BUFFER(void, Count, out), ONE, ONE)                       \
  ROOTED(DEFINE, gatherv, Gatherv, BUFFER(const void, Count, in), BUFFER_V(void, Count, Offset, out), ONE, MANY)          \
  ROOTED(DEFINE, scatter, Scatter, BUFFER(const void, Count, in), BUFFER(void, Count, out), ONE, ONE)                     \
  ROOTED(DEFINE, scatterv, Scatterv, BUFFER_V(const void, Count, Offset, in), BUFFER(void, Count, out), MANY, ONE)        \
  UNROOTED(DEFINE, allgather, Allgather, BUFFER(const void, Count, in), BUFFER(void, Count, out), ONE, ONE)               \
  UNROOTED(DEFINE, allgatherv, Allgatherv, BUFFER(const void, Count, in), BUFFER_V(void, Count, Offset, out), ONE, MANY)  \
  UNROOTED(DEFINE, alltoall, Alltoall, BUFFER(const void, Count, in), BUFFER(void, Count, out), ONE, ONE)                 \
  UNROOTED(DEFINE, alltoallv, Alltoallv,                                                                                  \
           BUFFER_V(const void, Count, Offset, in), BUFFER_V(void, Count, Offset, out), MANY, MANY)                       \
  UNROOTED(DEFINE, alltoallw, Alltoallw,                                                                                  \
           BUFFER_W(const void, Count, Offset, in), BUFFER_W(void, Count, Offset, out), MANY, MANY)                       \
  UNROOTED(DEFINE, neighbor_allgather, Neighbor_allgather,                                                                \
           BUFFER(const void, Count, in), BUFFER(void, Count, out), ONE, ONE)                                             \
  UNROOTED(DEFINE, neighbor_allgatherv, Neighbor_allgatherv,                                                              \
           BUFFER(const void, Count, in), BUFFER_V(void, Count, Offset, out), ONE, MANY)                                  \
  UNROOTED(DEFINE, neighbor_alltoall, Neighbor_alltoall,                                                                  \
           BUFFER(const void, Count, in), BUFFER(void, Count, out), ONE, ONE)                                             \
  UNROOTED(DEFINE, neighbor_alltoallv, Neighbor_alltoallv,                                                                \
           BUFFER_V(const void, Count, Offset, in), BUFFER_V(void, Count, Offset, out), MANY, MANY)                       \
  UNROOTED(DEFINE, neighbor_alltoallw, Neighbor_alltoallw,                                                                \
           BUFFER_W(const void, Count, MPI_Aint, in), BUFFER_W(void, Count, MPI_Aint, out), MANY, MANY)                   \
  REDUCTION(DEFINE, allreduce, Allreduce, Count)                                                                          \
  REDUCTION(DEFINE, reduce_scatter_block, Reduce_scatter_block, Count)                                                    \
  REDUCTION(DEFINE, scan, Scan, Count)                                                                                    \
  REDUCTION(DEFINE, exscan, Exscan, Count)                                                                                \
  DEFINE(bcast, Bcast, (BUFFER(void, Count, out), int root, MPI_Comm comm), (ONE(out), root, comm), {}, {ONE(out)}, root) \
  DEFINE(reduce, Reduce,                                                                                                  \
         (const void* in, void* out, Count count, MPI_Datatype type, MPI_Op op, int root, MPI_Comm comm),                 \
         (in, out, count, type, op, root, comm), {in, count, type}, {out, count, type}, root, op)                         \
  DEFINE(reduce_scatter, Reduce_scatter,                                                                                  \
         (const void* in, void* out, const Count* counts, MPI_Datatype type, MPI_Op op, MPI_Comm comm),                   \
         (in, out, counts, type, op, comm), {in, counts, {}, type}, {out, counts, {}, type}, 0, op)

PLAIN(barrier, Barrier, (MPI_Comm comm), (comm), {})
COLLECTIVES(PLAIN, int, int)
#if MPI_VERSION >= 4
COLLECTIVES(LARGE, MPI_Count, MPI_Aint)
#endif
// clang-format on
// NOLINTEND(bugprone-macro-parentheses)
