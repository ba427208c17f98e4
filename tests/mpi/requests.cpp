// Requests, statuses, errors and progress.
#include <array>
#include <atomic>
#include <chrono>
#include <thread>

#include "mpi/harness.hpp"

namespace sidelane::test {
namespace {

bool is_empty(const MPI_Status& status) {
  int count = -1;
  int cancelled = -1;
  MPI_Get_count(&status, MPI_INT, &count);
  MPI_Test_cancelled(&status, &cancelled);
  return status.MPI_SOURCE == MPI_ANY_SOURCE && status.MPI_TAG == MPI_ANY_TAG && count == 0 && cancelled == 0;
}

// With no MPI call at all, only an engine can bring the data.
MPI_TEST(overlap) {
  constexpr int count = 1 << 20;
  const std::vector<int> send(std::size_t{count} * world.size, world.rank + 1);
  std::vector<int> receive(send.size());
  MPI_Request request{};
  MPI_Ialltoall(send.data(), count, MPI_INT, receive.data(), count, MPI_INT, MPI_COMM_WORLD, &request);
  for (std::size_t i = 0; i < receive.size(); ++i) {
    while (std::atomic_ref(receive[i]).load() != static_cast<int>(i / count) + 1)
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  CHECK(finish(request) == MPI_SUCCESS);
}

MPI_TEST(progress_both_ways) {
  std::vector<int> message(1 << 22, world.rank);
  std::vector<int> values(1 << 20, 1);
  std::array<MPI_Request, 2> requests{};
  const auto post = [&] {
    MPI_Iallreduce(MPI_IN_PLACE, values.data(), 1 << 20, MPI_INT, MPI_SUM, MPI_COMM_WORLD, requests.data());
  };

  // Rank 0 is blocked in the library until rank 1's collective has finished.
  post();
  if (world.rank == 0) MPI_Recv(nullptr, 0, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  finish(requests[0]);
  if (world.rank == 1) MPI_Send(nullptr, 0, MPI_INT, 0, 0, MPI_COMM_WORLD);

  // Rank 1 posts its collective only once rank 0's library, which is not being called, has taken a message.
  for (const bool polls : {false, true}) {
    if (world.rank == 0) MPI_Irecv(message.data(), 1 << 22, MPI_INT, 1, 1, MPI_COMM_WORLD, &requests[1]);
    PMPI_Barrier(MPI_COMM_WORLD);
    if (world.rank == 1) {
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
      MPI_Ssend(message.data(), 1 << 22, MPI_INT, 0, 1, MPI_COMM_WORLD);
    }
    post();
    for (int done = 0; polls && done == 0;) MPI_Test(requests.data(), &done, MPI_STATUS_IGNORE);
    finish(requests[0]);
    if (world.rank == 0) finish(requests[1]);
  }
  CHECK(all_equal(values, 8) && all_equal(message, 1));
}

MPI_TEST(statuses) {
  int value = 0;
  int flag = -1;
  int index = -1;
  std::array<MPI_Request, 4> requests{MPI_REQUEST_NULL};
  std::array<MPI_Status, 4> statuses{};
  std::array<int, 4> indices{};
  PERSISTENT(Barrier)(MPI_COMM_WORLD, MPI_INFO_NULL, &requests[1]);

  // Only inactive and null requests.
  MPI_Testany(2, requests.data(), &index, &flag, statuses.data());
  CHECK(flag == 1 && index == MPI_UNDEFINED);
  MPI_Waitsome(2, requests.data(), &index, indices.data(), statuses.data());
  CHECK(index == MPI_UNDEFINED);
  statuses[0] = {};
  MPI_Wait(&requests[1], statuses.data());
  CHECK(is_empty(statuses[0]) && requests[1] != MPI_REQUEST_NULL);

  // A test of all changes nothing while one is pending, whether ours or the library's.
  MPI_Ibarrier(MPI_COMM_SELF, &requests[2]);
  MPI_Irecv(&value, 1, MPI_INT, world.rank, 42, MPI_COMM_WORLD, &requests[3]);
  const auto before = requests;
  MPI_Testall(4, requests.data(), &flag, statuses.data());
  CHECK(flag == 0 && requests == before);
  MPI_Send(&world.size, 1, MPI_INT, world.rank, 42, MPI_COMM_WORLD);
  if (world.rank == 0) {
    MPI_Start(&requests[1]);
    MPI_Testall(4, requests.data(), &flag, statuses.data());
    CHECK(flag == 0 && requests == before);
    MPI_Testany(2, requests.data(), &index, &flag, statuses.data());
    CHECK(flag == 0 && index == MPI_UNDEFINED);
    MPI_Testsome(2, requests.data(), &index, indices.data(), statuses.data());
    CHECK(index == 0);
  }
  PMPI_Barrier(MPI_COMM_WORLD);
  if (world.rank != 0) MPI_Start(&requests[1]);
  statuses = {};
  CHECK(MPI_Waitall(4, requests.data(), statuses.data()) == MPI_SUCCESS);
  CHECK(is_empty(statuses[1]) && is_empty(statuses[2]) && statuses[3].MPI_TAG == 42 && value == world.size);
  CHECK(requests[1] == before[1] && requests[2] == MPI_REQUEST_NULL && requests[3] == MPI_REQUEST_NULL);

  // As a Fortran handle and back; then freed while active.
#ifdef MPI_ABI_VERSION
  requests[1] = MPI_Request_fromint(MPI_Request_toint(requests[1]));
#else
  requests[1] = MPI_Request_f2c(MPI_Request_c2f(requests[1]));
#endif
  MPI_Start(&requests[1]);
  MPI_Request_free(&requests[1]);
  CHECK(requests[1] == MPI_REQUEST_NULL);
}

MPI_TEST(many_outstanding) {
  constexpr int count = 300000;
  std::vector<int> values(count, world.rank + 1);
  std::vector<MPI_Request> requests(count);
  if (world.rank == 1) PMPI_Barrier(MPI_COMM_WORLD);
  for (int i = 0; i < count; ++i)
    MPI_Iallreduce(MPI_IN_PLACE, &values[i], 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &requests[i]);
  if (world.rank == 0) PMPI_Barrier(MPI_COMM_WORLD);
  MPI_Waitall(count, requests.data(), MPI_STATUSES_IGNORE);
  CHECK(all_equal(values, 3));
}

std::vector<int> raised;

void record(MPI_Comm* /*comm*/, int* code, ...) { raised.push_back(*code); }  // NOLINT(*-non-const-parameter)

MPI_Comm with_recording_handler() {
  MPI_Comm comm{};
  MPI_Errhandler handler{};
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  MPI_Comm_create_errhandler(record, &handler);
  MPI_Comm_set_errhandler(comm, handler);
  MPI_Errhandler_free(&handler);
  return comm;
}

// Only rank 0 makes them, so the collective afterwards shows that nothing was sent.
MPI_TEST(bad_arguments) {
  MPI_Comm comm = with_recording_handler();
  std::array<int, 4> in{};
  std::array<int, 4> out{};
  const std::array ones{1, 1};
  const std::array negative{1, -2};
  MPI_Request request{};
  const auto fails_with = [](int expected, int result) {
    CHECK(result == expected && raised == std::vector{expected});
    raised.clear();
  };
  if (world.rank == 0) {
    fails_with(MPI_ERR_COUNT, MPI_Ialltoall(in.data(), -1, MPI_INT, out.data(), 1, MPI_INT, comm, &request));
    fails_with(MPI_ERR_COUNT, MPI_Ialltoallv(in.data(), ones.data(), ones.data(), MPI_INT, out.data(),
                                             negative.data(), ones.data(), MPI_INT, comm, &request));
    fails_with(MPI_ERR_ARG, MPI_Ialltoallv(in.data(), ones.data(), nullptr, MPI_INT, out.data(), ones.data(),
                                           ones.data(), MPI_INT, comm, &request));
    fails_with(MPI_ERR_BUFFER, MPI_Ialltoall(in.data(), 1, MPI_INT, nullptr, 1, MPI_INT, comm, &request));
    fails_with(MPI_ERR_BUFFER, MPI_Ialltoall(out.data(), 1, MPI_INT, out.data(), 1, MPI_INT, comm, &request));
    fails_with(MPI_ERR_BUFFER, MPI_Ireduce(MPI_IN_PLACE, out.data(), 1, MPI_INT, MPI_SUM, 1, comm, &request));
    fails_with(MPI_ERR_TYPE,
               MPI_Ialltoall(in.data(), 1, MPI_DATATYPE_NULL, out.data(), 1, MPI_INT, comm, &request));
    fails_with(MPI_ERR_ARG, MPI_Ialltoall(in.data(), 2, MPI_INT, out.data(), 1, MPI_INT, comm, &request));
    fails_with(MPI_ERR_ARG, MPI_Ibarrier(comm, nullptr));
    fails_with(MPI_ERR_ROOT, MPI_Ibcast(out.data(), 1, MPI_INT, 2, comm, &request));
    fails_with(MPI_ERR_OP, MPI_Iallreduce(in.data(), out.data(), 1, MPI_INT, MPI_OP_NULL, comm, &request));
    fails_with(MPI_ERR_TOPOLOGY,
               MPI_Ineighbor_allgather(in.data(), 1, MPI_INT, out.data(), 1, MPI_INT, comm, &request));
  }
  MPI_Ibarrier(comm, &request);
  fails_with(MPI_ERR_REQUEST, MPI_Start(&request));
  fails_with(MPI_ERR_REQUEST, MPI_Cancel(&request));
  CHECK(finish(request) == MPI_SUCCESS);
  fails_with(MPI_ERR_OP, MPI_Iallreduce(in.data(), out.data(), 1, MPI_DOUBLE, MPI_BAND, comm, &request));
  check_sum(comm);
}

// The error reaches the handler that the communicator had, although that has been freed.
MPI_TEST(disagreement) {
  MPI_Comm comm = with_recording_handler();
  std::array<int, 4> values{};
  std::array<MPI_Request, 2> requests{};
  std::array<MPI_Status, 2> statuses{};
  MPI_Iallreduce(MPI_IN_PLACE, values.data(), 1 + world.rank, MPI_INT, MPI_SUM, comm, requests.data());
  CHECK(finish(requests[0]) == MPI_ERR_ARG && requests[0] == MPI_REQUEST_NULL);
  MPI_Ibarrier(comm, requests.data());
  MPI_Iallreduce(MPI_IN_PLACE, values.data(), 1, MPI_INT, world.rank == 0 ? MPI_SUM : MPI_MAX, comm,
                 &requests[1]);
  MPI_Comm_free(&comm);
  statuses[0].MPI_ERROR = -1;
  CHECK(MPI_Waitall(2, requests.data(), statuses.data()) == MPI_ERR_IN_STATUS);
  CHECK(statuses[0].MPI_ERROR == MPI_SUCCESS && statuses[1].MPI_ERROR == MPI_ERR_ARG);
#ifdef OPEN_MPI
  CHECK((raised == std::vector<int>{MPI_ERR_ARG, MPI_ERR_ARG}));
#else
  CHECK((raised == std::vector<int>{MPI_ERR_ARG, MPI_ERR_IN_STATUS}));
#endif
}

// It must stop the job, and not return as if the data were there.
MPI_TEST_AT(threads, MPI_THREAD_MULTIPLE) {
  std::array<MPI_Comm, 4> comms{};
  for (MPI_Comm& comm : comms) MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  std::vector<std::jthread> threads;
  threads.reserve(comms.size());
  for (MPI_Comm comm : comms) {
    threads.emplace_back([comm] {
      for (int i = 0; i < 200; ++i) check_sum(comm, i % 4 == 0 ? 100000 : 1);
    });
  }
}

MPI_TEST_AT(funneled, MPI_THREAD_FUNNELED) { check_sum(MPI_COMM_WORLD); }

}  // namespace
}  // namespace sidelane::test
