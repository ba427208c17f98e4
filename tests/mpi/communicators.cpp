// Communicators from every constructor, and the calls that pass through.
#include <malloc.h>

#include <array>
#include <filesystem>
#include <limits>

#include "mpi/harness.hpp"

namespace sidelane::test {
namespace {

void check_and_free(MPI_Comm& comm) {
  if (comm == MPI_COMM_NULL) return;
  check_sum(comm);
  MPI_Comm_free(&comm);
}

// On a ring, each rank must hear from the one below.
void check_ring(const World& world, MPI_Comm comm) {
  std::array heard{-1, -1};
  MPI_Request request{};
  MPI_Ineighbor_allgather(&world.rank, 1, MPI_INT, heard.data(), 1, MPI_INT, comm, &request);
  finish(request);
  CHECK(heard[0] == (world.rank + world.size - 1) % world.size);
}

void check_topologies(const World& world) {
  MPI_Comm comm{};
  MPI_Comm row{};
  MPI_Cart_create(MPI_COMM_WORLD, 2, std::array{world.size, 1}.data(), std::array{1, 0}.data(), 0, &comm);
  MPI_Cart_sub(comm, std::array{1, 0}.data(), &row);
  check_ring(world, row);
  check_and_free(row);
  check_and_free(comm);

  std::vector<int> index;
  std::vector<int> edges;
  for (int rank = 0; rank < world.size; ++rank) {
    edges.insert(edges.end(), {(rank + world.size - 1) % world.size, (rank + 1) % world.size});
    index.push_back(2 * rank + 2);
  }
  MPI_Graph_create(MPI_COMM_WORLD, world.size, index.data(), edges.data(), 0, &comm);
  check_ring(world, comm);
  check_and_free(comm);

  const int one = 1;
  MPI_Dist_graph_create(MPI_COMM_WORLD, 1, &world.rank, &one, &edges[2 * world.rank + 1], &one, MPI_INFO_NULL,
                        0, &comm);
  check_ring(world, comm);
  check_and_free(comm);
}

MPI_Comm halves_joined(const World& world) {
  MPI_Comm half{};
  MPI_Comm inter{};
  MPI_Comm_split(MPI_COMM_WORLD, world.rank % 2, 0, &half);
  MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, 1 - world.rank % 2, 7, &inter);
  MPI_Comm_free(&half);
  return inter;
}

MPI_TEST(constructors) {
  MPI_Comm comm{};
  MPI_Group all{};
  MPI_Group some{};
  MPI_Comm_group(MPI_COMM_WORLD, &all);
  MPI_Group_incl(all, 2, std::array{2, 0}.data(), &some);
  check_sum(MPI_COMM_SELF);
  MPI_Comm_create(MPI_COMM_WORLD, some, &comm);
  check_and_free(comm);
  if (world.rank == 0 || world.rank == 2) MPI_Comm_create_group(MPI_COMM_WORLD, some, 3, &comm);
  check_and_free(comm);
  MPI_Comm_split(MPI_COMM_WORLD, world.rank == 1 ? MPI_UNDEFINED : 0, 0, &comm);
  check_and_free(comm);
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &comm);
  check_and_free(comm);
  MPI_Comm_dup_with_info(MPI_COMM_WORLD, MPI_INFO_NULL, &comm);
  check_and_free(comm);
  MPI_Comm inter = halves_joined(world);
  MPI_Intercomm_merge(inter, world.rank % 2, &comm);
  check_and_free(comm);
  check_topologies(world);

  // Rank 0 posts on the parent before its duplicate is ready, and the others after.
  std::array<MPI_Request, 2> requests{};
  MPI_Comm_idup(MPI_COMM_WORLD, &comm, requests.data());
  if (world.rank != 0) finish(requests[0]);
  MPI_Ibarrier(MPI_COMM_WORLD, &requests[1]);
  MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE);
  check_and_free(comm);
}

// The least that the heap grows over several stretches: a leak shows in each, a growing pool only in some.
long growth_from_churn(const World& world, MPI_Comm parent, bool offloaded) {
  const auto heap = [] { return static_cast<long>(mallinfo2().uordblks + mallinfo2().hblkhd); };
  long least = std::numeric_limits<long>::max();
  for (int stretch = 0; stretch < 3; ++stretch) {
    const long before = heap();
    for (int i = 0; i < 2500; ++i) {
      MPI_Comm comm{};
      MPI_Datatype type{};
      MPI_Request request{};
      std::array values{world.rank, 0, world.rank};
      i % 2 == 0 ? MPI_Comm_dup(parent, &comm) : MPI_Comm_split(parent, 0, 0, &comm);
      MPI_Type_vector(2, 1, 2, MPI_INT, &type);
      MPI_Type_commit(&type);
      (offloaded ? MPI_Ibcast : PMPI_Ibcast)(values.data(), 1, type, 1, comm, &request);
      MPI_Type_free(&type);
      MPI_Comm_free(&comm);
      finish(request);
      CHECK((values == std::array{1, 0, 1}));
    }
    least = std::min(least, heap() - before);
  }
  return std::max(least, 0L);
}

// MPICH itself grows here, so the measure is the same loop on a communicator that Sidelane has not seen.
MPI_TEST(no_growth) {
  const auto open_files = [] {
    return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
  };
  MPI_Comm unseen{};
  PMPI_Comm_split(MPI_COMM_WORLD, 0, 0, &unseen);
  const long plain = growth_from_churn(world, unseen, false);
  const auto files = open_files();
  const long ours = growth_from_churn(world, MPI_COMM_WORLD, true);
  CHECK_THAT(ours < plain + 2500L * 8,
             "the heap grew by " + std::to_string(ours) + ", against " + std::to_string(plain));
  CHECK(open_files() == files);
}

// NOLINTNEXTLINE(*-non-const-parameter)
void take_first(void* in, void* inout, int* count, MPI_Datatype* /*type*/) {
  std::copy_n(static_cast<int*>(in), *count, static_cast<int*>(inout));
}

MPI_TEST(pass_through) {
  MPI_Op first{};
  MPI_Op_create(take_first, 0, &first);
  const int mine = 10 + world.rank;
  int result = 0;
  MPI_Request request{};
  MPI_Iallreduce(&mine, &result, 1, MPI_INT, first, MPI_COMM_WORLD, &request);
  check_sum(MPI_COMM_WORLD);
  finish(request);
  MPI_Op_free(&first);
  CHECK(result == 10);

  MPI_Iallreduce(&mine, &result, 1, MPI_INT, MPI_MAX, halves_joined(world), &request);
  finish(request);
  CHECK(result == 11 - world.rank);

  char letter = 'a';
  MPI_Iallreduce(MPI_IN_PLACE, &letter, 1, MPI_CHAR, MPI_MAX, MPI_COMM_WORLD, &request);
  finish(request);
  MPI_Bcast(&letter, 1, MPI_CHAR, 0, MPI_COMM_WORLD);
  CHECK(letter == 'a');

  // The standard has no such reduction, so the library has the last word.
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  MPI_Datatype pair{};
  MPI_Type_contiguous(2, MPI_FLOAT, &pair);
  MPI_Type_commit(&pair);
  std::array<float, 2> values{};
  int error_class = MPI_SUCCESS;
  MPI_Error_class(MPI_Allreduce(MPI_IN_PLACE, values.data(), 1, pair, MPI_BAND, MPI_COMM_WORLD),
                  &error_class);
  CHECK(error_class == MPI_ERR_OP);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
}

MPI_TEST(spawn) {
  MPI_Comm other{};
  MPI_Comm both{};
  MPI_Comm_get_parent(&other);
  const bool is_child = other != MPI_COMM_NULL;
  std::array<char*, 2> arguments{world.arguments[1], nullptr};
  if (!is_child)
    MPI_Comm_spawn(world.arguments[0], arguments.data(), 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other,
                   MPI_ERRCODES_IGNORE);
  MPI_Intercomm_merge(other, is_child ? 1 : 0, &both);
  check_and_free(both);
  check_sum(MPI_COMM_WORLD);
  MPI_Comm_disconnect(&other);
}

// As PETSc and HDF5 do.
MPI_TEST(collective_in_finalize) {
  int key = 0;
  const auto on_delete = [](MPI_Comm, int, void*, void*) -> int {
    check_sum(MPI_COMM_WORLD);
    return MPI_SUCCESS;
  };
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_delete, &key, nullptr);
  MPI_Comm_set_attr(MPI_COMM_SELF, key, nullptr);
}

}  // namespace
}  // namespace sidelane::test
