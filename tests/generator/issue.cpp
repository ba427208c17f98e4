// From a step's name and form to MPI's function.
#include "call.hpp"
#include "library.hpp"
#include "verdict.hpp"

#if MPI_VERSION >= 4
#define PERSISTENT(Name) MPI_##Name##_init
#elif defined(OPEN_MPI)
#include <mpi-ext.h>
#define PERSISTENT(Name) MPIX_##Name##_init
#else
#define PERSISTENT(Name) [](auto...) {}
#endif

#define COLLECTIVE(Name, name, ...)                                                   \
  if (kind == #name) {                                                                \
    if (form == "blocking") MPI_##Name(__VA_ARGS__);                                  \
    if (form == "nonblocking") MPI_I##name(__VA_ARGS__, &request);                    \
    if (form == "persistent") PERSISTENT(Name)(__VA_ARGS__, MPI_INFO_NULL, &request); \
    return request;                                                                   \
  }
#define REGULAR(buffer) (buffer).block_count(), (buffer).block_type()
#define V(buffer) (buffer).counts(), (buffer).offsets(), (buffer).type()
#define W(buffer) (buffer).counts(), (buffer).byte_offsets(), (buffer).types()
#define WIDE(buffer) (buffer).counts(), (buffer).wide_offsets(), (buffer).types()

namespace generator {

std::string form_of(const Step& step) {
  std::string form = step.word("form", "blocking");
  if (form != "blocking" && form != "nonblocking" && form != "persistent") fail("there is no form " + form);
  const bool is_uneven_alltoall = step.name() == "alltoallv" || step.name() == "alltoallw";
  if (is_uneven_alltoall && step.has("in_place") && gets_uneven_ialltoall_in_place_wrong) return "blocking";
  const bool is_faulty = gets_persistent_gathers_wrong &&
                         (step.name() == "gather" || step.name() == "allgather" || step.name() == "scatter");
  return form == "persistent" && (!has_persistent_collectives || is_faulty) ? "nonblocking" : form;
}

MPI_Request issue(const Step& step, const Arguments& arguments, MPI_Comm comm) {
  auto [in, out, sent, received, root, op] = arguments;
  const std::string& kind = step.name();
  const std::string form = form_of(step);
  MPI_Request request = MPI_REQUEST_NULL;
  COLLECTIVE(Barrier, barrier, comm)
  COLLECTIVE(Bcast, bcast, out, REGULAR(received), root, comm)
  COLLECTIVE(Gather, gather, in, REGULAR(sent), out, REGULAR(received), root, comm)
  COLLECTIVE(Gatherv, gatherv, in, REGULAR(sent), out, V(received), root, comm)
  COLLECTIVE(Scatter, scatter, in, REGULAR(sent), out, REGULAR(received), root, comm)
  COLLECTIVE(Scatterv, scatterv, in, V(sent), out, REGULAR(received), root, comm)
  COLLECTIVE(Allgather, allgather, in, REGULAR(sent), out, REGULAR(received), comm)
  COLLECTIVE(Allgatherv, allgatherv, in, REGULAR(sent), out, V(received), comm)
  COLLECTIVE(Alltoall, alltoall, in, REGULAR(sent), out, REGULAR(received), comm)
  COLLECTIVE(Alltoallv, alltoallv, in, V(sent), out, V(received), comm)
  COLLECTIVE(Alltoallw, alltoallw, in, W(sent), out, W(received), comm)
  COLLECTIVE(Neighbor_allgather, neighbor_allgather, in, REGULAR(sent), out, REGULAR(received), comm)
  COLLECTIVE(Neighbor_allgatherv, neighbor_allgatherv, in, REGULAR(sent), out, V(received), comm)
  COLLECTIVE(Neighbor_alltoall, neighbor_alltoall, in, REGULAR(sent), out, REGULAR(received), comm)
  COLLECTIVE(Neighbor_alltoallv, neighbor_alltoallv, in, V(sent), out, V(received), comm)
  COLLECTIVE(Neighbor_alltoallw, neighbor_alltoallw, in, WIDE(sent), out, WIDE(received), comm)
  COLLECTIVE(Reduce, reduce, in, out, REGULAR(sent), op, root, comm)
  COLLECTIVE(Allreduce, allreduce, in, out, REGULAR(sent), op, comm)
  COLLECTIVE(Reduce_scatter, reduce_scatter, in, out, sent.counts(), sent.type(), op, comm)
  COLLECTIVE(Reduce_scatter_block, reduce_scatter_block, in, out, REGULAR(sent), op, comm)
  COLLECTIVE(Scan, scan, in, out, REGULAR(sent), op, comm)
  COLLECTIVE(Exscan, exscan, in, out, REGULAR(sent), op, comm)
  fail("there is no such step");
}

}  // namespace generator
