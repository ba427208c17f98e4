// MPI's collectives: each in its blocking, nonblocking and persistent form, and again with large counts.
#include "mpi/bindings/life_cycle.hpp"
#include "mpi/bindings/observed.hpp"

using namespace sidelane::mpi;
using sidelane::core::Collective;

namespace {

template <Collective kind, Mode mode>
int collective(const char* function, MPI_Comm comm, const Arguments& arguments, MPI_Request* request,
               LibraryCall library) {
  if (Runtime* runtime = LifeCycle::runtime()) {
    const CallSite site{function, kind, mode, comm};
    if constexpr (mode == Mode::blocking && FastPath::has(kind))
      return runtime->router().route_blocking<kind>(site, arguments, library);
    return runtime->router().route(site, arguments, request, library);
  }
  LifeCycle::report_if_bypassed();
  return library(request);
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and parameter lists

// `parameters` and `names` are in parentheses and end with the communicator; the rest initialises an
// Arguments.
#define THREE_FORMS(kind, Blocking, Nonblocking, Persistent, parameters, names, ...)                        \
  ENTRY_POINT(Blocking, parameters,                                                                         \
              names){ROUTE(Blocking, kind, blocking, nullptr, names,                                        \
                           __VA_ARGS__)} ENTRY_POINT(Nonblocking, (LIST parameters, MPI_Request * request), \
                                                     (LIST names, request)){                                \
      ROUTE(Nonblocking, kind, nonblocking, request, (LIST names, result),                                  \
            __VA_ARGS__)} ENTRY_POINT(Persistent, (LIST parameters, MPI_Info info, MPI_Request * request),  \
                                      (LIST names, info, request)) {                                        \
    ROUTE(Persistent, kind, persistent, request, (LIST names, info, result), __VA_ARGS__)                   \
  }
#define ROUTE(Name, kind, mode, request, names, ...)                                              \
  const auto library = [=]([[maybe_unused]] MPI_Request* result) { return LIBRARY(Name) names; }; \
  return collective<Collective::kind, Mode::mode>(#Name, comm, {__VA_ARGS__}, request, library);

// A buffer's parameters, and their names, in the regular, v and w forms.
#define BUFFER(Void, Count, b) Void *b, Count b##_count, MPI_Datatype b##_type
#define BUFFER_V(Void, Count, Offset, b) \
  Void *b, const Count *b##_count, const Offset *b##_offsets, MPI_Datatype b##_type
#define BUFFER_W(Void, Count, Offset, b) \
  Void *b, const Count *b##_count, const Offset *b##_offsets, const MPI_Datatype *b##_type
#define ONE(b) b, b##_count, b##_type
#define MANY(b) b, b##_count, b##_offsets, b##_type

// The parameter lists. `Count` and `Offset` are wider in the large-count forms.
#define UNROOTED(SEND, RECEIVE, SENT, RECEIVED) \
  (SEND, RECEIVE, MPI_Comm comm), (SENT(in), RECEIVED(out), comm), {SENT(in)}, { RECEIVED(out) }
#define ROOTED(SEND, RECEIVE, SENT, RECEIVED)                                                  \
  (SEND, RECEIVE, int root, MPI_Comm comm), (SENT(in), RECEIVED(out), root, comm), {SENT(in)}, \
      {RECEIVED(out)}, root
#define GATHER(Count, Offset) ROOTED(BUFFER(const void, Count, in), BUFFER(void, Count, out), ONE, ONE)
#define GATHERV(Count, Offset) \
  ROOTED(BUFFER(const void, Count, in), BUFFER_V(void, Count, Offset, out), ONE, MANY)
#define SCATTERV(Count, Offset) \
  ROOTED(BUFFER_V(const void, Count, Offset, in), BUFFER(void, Count, out), MANY, ONE)
#define ALLGATHER(Count, Offset) UNROOTED(BUFFER(const void, Count, in), BUFFER(void, Count, out), ONE, ONE)
#define ALLGATHERV(Count, Offset) \
  UNROOTED(BUFFER(const void, Count, in), BUFFER_V(void, Count, Offset, out), ONE, MANY)
#define ALLTOALLV(Count, Offset) \
  UNROOTED(BUFFER_V(const void, Count, Offset, in), BUFFER_V(void, Count, Offset, out), MANY, MANY)
#define ALLTOALLW(Count, Offset) \
  UNROOTED(BUFFER_W(const void, Count, Offset, in), BUFFER_W(void, Count, Offset, out), MANY, MANY)
#define BCAST(Count, Offset) \
  (BUFFER(void, Count, out), int root, MPI_Comm comm), (ONE(out), root, comm), {}, {ONE(out)}, root
#define ALLREDUCE(Count, Offset)                                                         \
  (const void* in, void* out, Count count, MPI_Datatype type, MPI_Op op, MPI_Comm comm), \
      (in, out, count, type, op, comm), {in, count, type}, {out, count, type}, 0, op
#define REDUCE(Count, Offset)                                                                      \
  (const void* in, void* out, Count count, MPI_Datatype type, MPI_Op op, int root, MPI_Comm comm), \
      (in, out, count, type, op, root, comm), {in, count, type}, {out, count, type}, root, op
#define REDUCE_SCATTER(Count, Offset)                                                            \
  (const void* in, void* out, const Count* counts, MPI_Datatype type, MPI_Op op, MPI_Comm comm), \
      (in, out, counts, type, op, comm), {in, counts, {}, type}, {out, counts, {}, type}, 0, op

// Open MPI 4's name for a persistent collective.
#ifdef OPEN_MPI
#define EXTENSION(Name, parameters, names, ...)                                            \
  ENTRY_POINT(MPIX_##Name##_init, (LIST parameters, MPI_Info info, MPI_Request * request), \
              (LIST names, info, request)) {                                               \
    return implement_MPI_##Name##_init(LIST names, info, request);                         \
  }
#else
#define EXTENSION(...)
#endif

// These expand a parameter list into several arguments.
#define INT_FORMS(kind, Name, ...) \
  THREE_FORMS(kind, MPI_##Name, MPI_I##kind, MPI_##Name##_init, __VA_ARGS__) EXTENSION(Name, __VA_ARGS__)
#define LARGE_FORMS(kind, Name, ...) \
  THREE_FORMS(kind, MPI_##Name##_c, MPI_I##kind##_c, MPI_##Name##_init_c, __VA_ARGS__)
#define COLLECTIVE(kind, Name, PARAMETERS, Offset) \
  INT_FORMS(kind, Name, PARAMETERS(int, Offset)) LARGE_FORMS(kind, Name, PARAMETERS(MPI_Count, MPI_Aint))

// clang-format off
INT_FORMS(barrier, Barrier, (MPI_Comm comm), (comm), {}, {})
COLLECTIVE(bcast, Bcast, BCAST, int)
COLLECTIVE(gather, Gather, GATHER, int)
COLLECTIVE(gatherv, Gatherv, GATHERV, int)
COLLECTIVE(scatter, Scatter, GATHER, int)
COLLECTIVE(scatterv, Scatterv, SCATTERV, int)
COLLECTIVE(allgather, Allgather, ALLGATHER, int)
COLLECTIVE(allgatherv, Allgatherv, ALLGATHERV, int)
COLLECTIVE(alltoall, Alltoall, ALLGATHER, int)
COLLECTIVE(alltoallv, Alltoallv, ALLTOALLV, int)
COLLECTIVE(alltoallw, Alltoallw, ALLTOALLW, int)
COLLECTIVE(reduce, Reduce, REDUCE, int)
COLLECTIVE(allreduce, Allreduce, ALLREDUCE, int)
COLLECTIVE(reduce_scatter, Reduce_scatter, REDUCE_SCATTER, int)
COLLECTIVE(reduce_scatter_block, Reduce_scatter_block, ALLREDUCE, int)
COLLECTIVE(scan, Scan, ALLREDUCE, int)
COLLECTIVE(exscan, Exscan, ALLREDUCE, int)
COLLECTIVE(neighbor_allgather, Neighbor_allgather, ALLGATHER, int)
COLLECTIVE(neighbor_allgatherv, Neighbor_allgatherv, ALLGATHERV, int)
COLLECTIVE(neighbor_alltoall, Neighbor_alltoall, ALLGATHER, int)
COLLECTIVE(neighbor_alltoallv, Neighbor_alltoallv, ALLTOALLV, int)
COLLECTIVE(neighbor_alltoallw, Neighbor_alltoallw, ALLTOALLW, MPI_Aint)
// clang-format on
// NOLINTEND(bugprone-macro-parentheses)
