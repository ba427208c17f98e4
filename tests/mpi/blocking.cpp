// Blocking and small collectives on the default settings. The differential tests cover their datatypes and
// arguments.
#include <algorithm>
#include <array>
#include <numeric>

#include "mpi/harness.hpp"

namespace sidelane::test {
namespace {

MPI_Comm returning_errors(const char* name) {
  MPI_Comm comm{};
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  MPI_Comm_set_name(comm, name);
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  return comm;
}

// Nonblocking calls in which only what rank 0 sends to rank 1 is small or large. Both must take one route.
MPI_TEST(small_uneven_calls) {
  const int rank = world.rank;
  for (const int many : {3, 5000, 3, 5000}) {
    const std::vector<int> sent(many + 1, rank + 1);
    std::vector<int> received(many + 1);
    const auto finish = [&](MPI_Request& request, bool receives) {
      MPI_Wait(&request, MPI_STATUS_IGNORE);
      CHECK(!receives || std::ranges::count(received, 1) == many);
      std::ranges::fill(received, 0);
    };
    MPI_Request request{};
    const std::array<int, 2> first_many{many, 1};
    const std::array<int, 2> second_many{1, many};
    const std::array<int, 2> ones{1, 1};
    const std::array<int, 2> after_many{0, many};
    const std::array<int, 2> after_one{0, 1};
    MPI_Ialltoallv(sent.data(), (rank == 0 ? second_many : ones).data(), after_one.data(), MPI_INT,
                   received.data(), (rank == 0 ? ones : first_many).data(), after_many.data(), MPI_INT,
                   MPI_COMM_WORLD, &request);
    finish(request, rank == 1);
    MPI_Igatherv(sent.data(), first_many[rank], MPI_INT, received.data(), first_many.data(),
                 after_many.data(), MPI_INT, 1, MPI_COMM_WORLD, &request);
    finish(request, rank == 1);
    MPI_Iscatterv(sent.data(), second_many.data(), after_one.data(), MPI_INT, received.data(),
                  second_many[rank], MPI_INT, 0, MPI_COMM_WORLD, &request);
    finish(request, rank == 1);
    MPI_Iallgatherv(sent.data(), first_many[rank], MPI_INT, received.data(), first_many.data(),
                    after_many.data(), MPI_INT, MPI_COMM_WORLD, &request);
    finish(request, true);
  }
}

// Nine calls a round.
MPI_TEST(small_blocking_calls) {
  const auto [rank, size, arguments] = world;
  std::vector<int> ranks(size);
  std::iota(ranks.begin(), ranks.end(), 0);
  const int sum = size * (size - 1) / 2;
  for (int round = 0; round < 20; ++round) {
    const int root = round % size;
    std::vector<int> all(size, -1);
    int one = rank + round;
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Bcast(&one, 1, MPI_INT, root, MPI_COMM_WORLD);
    CHECK(one == root + round);
    MPI_Reduce(&world.rank, &one, 1, MPI_INT, MPI_SUM, root, MPI_COMM_WORLD);
    CHECK(one == (rank == root ? sum : root + round));
    double half = rank / 2.0;
    MPI_Allreduce(MPI_IN_PLACE, &half, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    CHECK(half == sum / 2.0);
    MPI_Gather(&world.rank, 1, MPI_INT, all.data(), 1, MPI_INT, root, MPI_COMM_WORLD);
    CHECK(rank == root ? all == ranks : all_equal(all, -1));
    MPI_Scatter(ranks.data(), 1, MPI_INT, &one, 1, MPI_INT, root, MPI_COMM_WORLD);
    CHECK(one == rank);
    MPI_Alltoall(ranks.data(), 1, MPI_INT, all.data(), 1, MPI_INT, MPI_COMM_WORLD);
    CHECK(all_equal(all, rank));
    MPI_Allgather(&world.rank, 1, MPI_INT, all.data(), 1, MPI_INT, MPI_COMM_WORLD);
    CHECK(all == ranks);
    MPI_Reduce_scatter_block(ranks.data(), &one, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    CHECK(one == rank * size);
  }
}

// Rank 1 reaches the barrier only once the library on rank 0, which is in the barrier, has sent the message.
MPI_TEST(library_progresses_in_a_barrier) {
  MPI_Datatype every_other{};
  MPI_Type_vector(1 << 20, 1, 2, MPI_INT, &every_other);  // which a receiver cannot fetch by itself
  MPI_Type_commit(&every_other);
  std::vector<int> values(2 << 20, world.rank);
  MPI_Request request = MPI_REQUEST_NULL;
  if (world.rank == 0) MPI_Isend(values.data(), 1, every_other, 1, 0, MPI_COMM_WORLD, &request);
  if (world.rank == 1) MPI_Recv(values.data(), 1, every_other, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Barrier(MPI_COMM_WORLD);
  CHECK(finish(request) == MPI_SUCCESS && (world.rank != 1 || values[values.size() - 2] == 0));
}

MPI_TEST(blocking_disagreement) {
  MPI_Comm comm = returning_errors("rows");
  std::array<int, 2> values{};
  CHECK(MPI_Allreduce(MPI_IN_PLACE, values.data(), 1 + world.rank, MPI_INT, MPI_SUM, comm) == MPI_ERR_ARG);
  values[0] = 1;
  CHECK(MPI_Allreduce(MPI_IN_PLACE, values.data(), 1, MPI_INT, MPI_SUM, comm) == MPI_SUCCESS);
  CHECK(values[0] == world.size);
}

MPI_TEST(blocking_call_never_made) {
  MPI_Comm comm = returning_errors("rows");
  CHECK(MPI_Barrier(comm) == MPI_SUCCESS);
  if (world.rank != 1) CHECK(MPI_Barrier(comm) == MPI_ERR_OTHER);
}

// MPICH allows 2,048 communicators. Each round frees all of its own.
MPI_TEST(many_communicators) {
  const long before = status_kib("RssShmem");
  std::vector<MPI_Comm> comms(1500);
  for (int round = 0; round < 4; ++round) {
    for (MPI_Comm& comm : comms) {
      MPI_Comm_dup(MPI_COMM_WORLD, &comm);
      int sum = round;
      MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm);
      CHECK(sum == round * world.size);
    }
    CHECK_THAT(before >= 0 && status_kib("RssShmem") - before < 48 * 1024,
               std::to_string(status_kib("RssShmem") - before) + " KiB");
    for (MPI_Comm& comm : comms) MPI_Comm_free(&comm);
  }
}

}  // namespace
}  // namespace sidelane::test
