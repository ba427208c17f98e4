// MPI's collectives: each in its blocking, nonblocking and persistent form, and again with large counts.
#include "mpi/abi/persistent_names.hpp"
#include "mpi/bindings/life_cycle.hpp"
#include "mpi/bindings/observed.hpp"

using namespace sidelane::mpi;
using sidelane::core::Collective;

namespace {

// Null if the call goes straight to the library.
inline Router* router_for(Mode mode) {
  Runtime* runtime = LifeCycle::runtime();
  if (runtime == nullptr) LifeCycle::report_if_bypassed();
  return runtime == nullptr || runtime->router().passes_all(mode) ? nullptr : &runtime->router();
}

inline Observer* observer_for(Mode mode) {
  return mode == Mode::blocking ? Observer::if_watching() : Observer::current();
}

[[gnu::noinline]] int observe(Observer& observer, const CallSite& site, const Arguments& arguments,
                              MPI_Request* request, LibraryCall library) {
  const Observer::Call call(observer);
  bool is_offloaded = true;
  const auto noted = [&](MPI_Request* result) {
    is_offloaded = result != request;  // which is the verifier's call
    return library(result);
  };
  Router* router = router_for(site.mode);
  const int result = router != nullptr ? router->collective(site, arguments, request, noted) : noted(request);
  if (result != MPI_SUCCESS || (!call.is_timed() && (is_offloaded || site.mode == Mode::blocking)))
    return result;
  const Transfer transfer = collective_transfer(site, arguments, is_offloaded);
  site.mode == Mode::blocking ? call.count_blocking(transfer) : call.opened(*request, transfer, site.mode);
  return result;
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
#define ROUTE(Name, kind, mode, request, names, ...)                                                         \
  const auto library = [=]([[maybe_unused]] MPI_Request* result) { return LIBRARY(Name) names; };            \
  if (Observer* observer = observer_for(Mode::mode)) [[unlikely]]                                            \
    return observe(*observer, {#Name, Collective::kind, Mode::mode, comm}, {__VA_ARGS__}, request, library); \
  Router* router = router_for(Mode::mode);                                                                   \
  if (router == nullptr) return library(request);                                                            \
  return router->collective({#Name, Collective::kind, Mode::mode, comm}, {__VA_ARGS__}, request, library);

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
#define GATHER(Count) ROOTED(BUFFER(const void, Count, in), BUFFER(void, Count, out), ONE, ONE)
#define GATHERV(Count, Offset) \
  ROOTED(BUFFER(const void, Count, in), BUFFER_V(void, Count, Offset, out), ONE, MANY)
#define SCATTERV(Count, Offset) \
  ROOTED(BUFFER_V(const void, Count, Offset, in), BUFFER(void, Count, out), MANY, ONE)
#define ALLGATHER(Count) UNROOTED(BUFFER(const void, Count, in), BUFFER(void, Count, out), ONE, ONE)
#define ALLGATHERV(Count, Offset) \
  UNROOTED(BUFFER(const void, Count, in), BUFFER_V(void, Count, Offset, out), ONE, MANY)
#define ALLTOALLV(Count, Offset) \
  UNROOTED(BUFFER_V(const void, Count, Offset, in), BUFFER_V(void, Count, Offset, out), MANY, MANY)
#define ALLTOALLW(Count, Offset) \
  UNROOTED(BUFFER_W(const void, Count, Offset, in), BUFFER_W(void, Count, Offset, out), MANY, MANY)
#define BCAST(Count) \
  (BUFFER(void, Count, out), int root, MPI_Comm comm), (ONE(out), root, comm), {}, {ONE(out)}, root
#define ALLREDUCE(Count)                                                                 \
  (const void* in, void* out, Count count, MPI_Datatype type, MPI_Op op, MPI_Comm comm), \
      (in, out, count, type, op, comm), {in, count, type}, {out, count, type}, 0, op
#define REDUCE(Count)                                                                              \
  (const void* in, void* out, Count count, MPI_Datatype type, MPI_Op op, int root, MPI_Comm comm), \
      (in, out, count, type, op, root, comm), {in, count, type}, {out, count, type}, root, op
#define REDUCE_SCATTER(Count)                                                                    \
  (const void* in, void* out, const Count* counts, MPI_Datatype type, MPI_Op op, MPI_Comm comm), \
      (in, out, counts, type, op, comm), {in, counts, {}, type}, {out, counts, {}, type}, 0, op

// Expands a parameter list into several arguments.
#define COLLECTIVE(...) THREE_FORMS(__VA_ARGS__)

// clang-format off
COLLECTIVE(barrier, MPI_Barrier, MPI_Ibarrier, MPI_Barrier_init, (MPI_Comm comm), (comm), {}, {})
COLLECTIVE(bcast, MPI_Bcast, MPI_Ibcast, MPI_Bcast_init, BCAST(int))
COLLECTIVE(gather, MPI_Gather, MPI_Igather, MPI_Gather_init, GATHER(int))
COLLECTIVE(gatherv, MPI_Gatherv, MPI_Igatherv, MPI_Gatherv_init, GATHERV(int, int))
COLLECTIVE(scatter, MPI_Scatter, MPI_Iscatter, MPI_Scatter_init, GATHER(int))
COLLECTIVE(scatterv, MPI_Scatterv, MPI_Iscatterv, MPI_Scatterv_init, SCATTERV(int, int))
COLLECTIVE(allgather, MPI_Allgather, MPI_Iallgather, MPI_Allgather_init, ALLGATHER(int))
COLLECTIVE(allgatherv, MPI_Allgatherv, MPI_Iallgatherv, MPI_Allgatherv_init, ALLGATHERV(int, int))
COLLECTIVE(alltoall, MPI_Alltoall, MPI_Ialltoall, MPI_Alltoall_init, ALLGATHER(int))
COLLECTIVE(alltoallv, MPI_Alltoallv, MPI_Ialltoallv, MPI_Alltoallv_init, ALLTOALLV(int, int))
COLLECTIVE(alltoallw, MPI_Alltoallw, MPI_Ialltoallw, MPI_Alltoallw_init, ALLTOALLW(int, int))
COLLECTIVE(reduce, MPI_Reduce, MPI_Ireduce, MPI_Reduce_init, REDUCE(int))
COLLECTIVE(allreduce, MPI_Allreduce, MPI_Iallreduce, MPI_Allreduce_init, ALLREDUCE(int))
COLLECTIVE(reduce_scatter, MPI_Reduce_scatter, MPI_Ireduce_scatter,
           MPI_Reduce_scatter_init, REDUCE_SCATTER(int))
COLLECTIVE(reduce_scatter_block, MPI_Reduce_scatter_block, MPI_Ireduce_scatter_block,
           MPI_Reduce_scatter_block_init, ALLREDUCE(int))
COLLECTIVE(scan, MPI_Scan, MPI_Iscan, MPI_Scan_init, ALLREDUCE(int))
COLLECTIVE(exscan, MPI_Exscan, MPI_Iexscan, MPI_Exscan_init, ALLREDUCE(int))
COLLECTIVE(neighbor_allgather, MPI_Neighbor_allgather, MPI_Ineighbor_allgather,
           MPI_Neighbor_allgather_init, ALLGATHER(int))
COLLECTIVE(neighbor_allgatherv, MPI_Neighbor_allgatherv, MPI_Ineighbor_allgatherv,
           MPI_Neighbor_allgatherv_init, ALLGATHERV(int, int))
COLLECTIVE(neighbor_alltoall, MPI_Neighbor_alltoall, MPI_Ineighbor_alltoall,
           MPI_Neighbor_alltoall_init, ALLGATHER(int))
COLLECTIVE(neighbor_alltoallv, MPI_Neighbor_alltoallv, MPI_Ineighbor_alltoallv,
           MPI_Neighbor_alltoallv_init, ALLTOALLV(int, int))
COLLECTIVE(neighbor_alltoallw, MPI_Neighbor_alltoallw, MPI_Ineighbor_alltoallw,
           MPI_Neighbor_alltoallw_init, ALLTOALLW(int, MPI_Aint))

#if MPI_VERSION >= 4
COLLECTIVE(bcast, MPI_Bcast_c, MPI_Ibcast_c, MPI_Bcast_init_c, BCAST(MPI_Count))
COLLECTIVE(gather, MPI_Gather_c, MPI_Igather_c, MPI_Gather_init_c, GATHER(MPI_Count))
COLLECTIVE(gatherv, MPI_Gatherv_c, MPI_Igatherv_c, MPI_Gatherv_init_c, GATHERV(MPI_Count, MPI_Aint))
COLLECTIVE(scatter, MPI_Scatter_c, MPI_Iscatter_c, MPI_Scatter_init_c, GATHER(MPI_Count))
COLLECTIVE(scatterv, MPI_Scatterv_c, MPI_Iscatterv_c, MPI_Scatterv_init_c, SCATTERV(MPI_Count, MPI_Aint))
COLLECTIVE(allgather, MPI_Allgather_c, MPI_Iallgather_c, MPI_Allgather_init_c, ALLGATHER(MPI_Count))
COLLECTIVE(allgatherv, MPI_Allgatherv_c, MPI_Iallgatherv_c,
           MPI_Allgatherv_init_c, ALLGATHERV(MPI_Count, MPI_Aint))
COLLECTIVE(alltoall, MPI_Alltoall_c, MPI_Ialltoall_c, MPI_Alltoall_init_c, ALLGATHER(MPI_Count))
COLLECTIVE(alltoallv, MPI_Alltoallv_c, MPI_Ialltoallv_c, MPI_Alltoallv_init_c, ALLTOALLV(MPI_Count, MPI_Aint))
COLLECTIVE(alltoallw, MPI_Alltoallw_c, MPI_Ialltoallw_c, MPI_Alltoallw_init_c, ALLTOALLW(MPI_Count, MPI_Aint))
COLLECTIVE(reduce, MPI_Reduce_c, MPI_Ireduce_c, MPI_Reduce_init_c, REDUCE(MPI_Count))
COLLECTIVE(allreduce, MPI_Allreduce_c, MPI_Iallreduce_c, MPI_Allreduce_init_c, ALLREDUCE(MPI_Count))
COLLECTIVE(reduce_scatter, MPI_Reduce_scatter_c, MPI_Ireduce_scatter_c,
           MPI_Reduce_scatter_init_c, REDUCE_SCATTER(MPI_Count))
COLLECTIVE(reduce_scatter_block, MPI_Reduce_scatter_block_c, MPI_Ireduce_scatter_block_c,
           MPI_Reduce_scatter_block_init_c, ALLREDUCE(MPI_Count))
COLLECTIVE(scan, MPI_Scan_c, MPI_Iscan_c, MPI_Scan_init_c, ALLREDUCE(MPI_Count))
COLLECTIVE(exscan, MPI_Exscan_c, MPI_Iexscan_c, MPI_Exscan_init_c, ALLREDUCE(MPI_Count))
COLLECTIVE(neighbor_allgather, MPI_Neighbor_allgather_c, MPI_Ineighbor_allgather_c,
           MPI_Neighbor_allgather_init_c, ALLGATHER(MPI_Count))
COLLECTIVE(neighbor_allgatherv, MPI_Neighbor_allgatherv_c, MPI_Ineighbor_allgatherv_c,
           MPI_Neighbor_allgatherv_init_c, ALLGATHERV(MPI_Count, MPI_Aint))
COLLECTIVE(neighbor_alltoall, MPI_Neighbor_alltoall_c, MPI_Ineighbor_alltoall_c,
           MPI_Neighbor_alltoall_init_c, ALLGATHER(MPI_Count))
COLLECTIVE(neighbor_alltoallv, MPI_Neighbor_alltoallv_c, MPI_Ineighbor_alltoallv_c,
           MPI_Neighbor_alltoallv_init_c, ALLTOALLV(MPI_Count, MPI_Aint))
COLLECTIVE(neighbor_alltoallw, MPI_Neighbor_alltoallw_c, MPI_Ineighbor_alltoallw_c,
           MPI_Neighbor_alltoallw_init_c, ALLTOALLW(MPI_Count, MPI_Aint))
#endif
// clang-format on
// NOLINTEND(bugprone-macro-parentheses)
