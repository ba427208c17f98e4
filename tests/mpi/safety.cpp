// Correct programs that a layer between them and the library could harm, and mistakes that it must not hide.
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <numeric>

#include "mpi/harness.hpp"

namespace sidelane::test {
namespace {

constexpr int offloaded_count = 5000;  // too many for a small call

// The library's own function, which passes the layer by even where that defines the name too.
template <class Function>
Function* library_function(Function* /*like*/, const char* name) {
  Dl_info library{};
  dladdr(dlsym(RTLD_DEFAULT, "PMPI_Type_size"), &library);
  void* function = dlsym(dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD), name);
  CHECK(function != nullptr);
  return reinterpret_cast<Function*>(function);
}
#define UNSEEN(name) library_function(name, #name)

// If a rank's sequence were one ahead, the first broadcast would get the second's value.
void check_two_broadcasts(const World& world) {
  std::array<std::vector<int>, 2> values;
  std::array<MPI_Request, 2> requests{};
  for (int i = 0; i < 2; ++i) {
    values[i].assign(offloaded_count, world.rank == 0 ? 100 + i : -1);
    MPI_Ibcast(values[i].data(), offloaded_count, MPI_INT, 0, MPI_COMM_WORLD, &requests[i]);
  }
  for (int i = 0; i < 2; ++i) CHECK(finish(requests[i]) == MPI_SUCCESS && all_equal(values[i], 100 + i));
}

MPI_TEST(unseen_calls) {
  MPI_Group all{};
  MPI_Group others{};
  MPI_Comm_group(MPI_COMM_WORLD, &all);
  const int first = 0;
  MPI_Group_excl(all, 1, &first, &others);
  for (auto* create : {PMPI_Comm_create_group, UNSEEN(PMPI_Comm_create_group)}) {
    if (world.rank > 0) {
      MPI_Comm made{};
      create(MPI_COMM_WORLD, others, 0, &made);
      check_sum(made, offloaded_count);
      MPI_Comm_free(&made);
    }
    check_two_broadcasts(world);
  }
  for (auto* duplicate : {world.rank == 0 ? MPI_Comm_dup : PMPI_Comm_dup, UNSEEN(PMPI_Comm_dup)}) {
    MPI_Comm made{};
    duplicate(MPI_COMM_WORLD, &made);
    check_sum(made, offloaded_count);
    MPI_Comm_free(&made);
    check_two_broadcasts(world);
  }
  MPI_Group_free(&others);
  MPI_Group_free(&all);
}

MPI_TEST(profiling_names_complete_requests) {
  std::vector<int> values(offloaded_count, 1);
  MPI_Request request{};
  MPI_Iallreduce(MPI_IN_PLACE, values.data(), offloaded_count, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
  CHECK(PMPI_Wait(&request, MPI_STATUS_IGNORE) == MPI_SUCCESS && all_equal(values, world.size));
}

MPI_TEST(wait_behind_our_back) {
  MPI_Request request{};
  MPI_Ibarrier(MPI_COMM_WORLD, &request);
  UNSEEN(PMPI_Wait)(&request, MPI_STATUS_IGNORE);
}

// Rank 1 posts the sum only when the write is over, which needs rank 0 to advance both.
MPI_TEST(file_beside_collective) {
  const std::vector<int> data(20000, world.rank);
  int process = getpid();
  PMPI_Bcast(&process, 1, MPI_INT, 0, MPI_COMM_WORLD);
  MPI_File file{};
  CHECK(MPI_File_open(MPI_COMM_WORLD, ("striped." + std::to_string(process)).c_str(),
                      MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL,
                      &file) == MPI_SUCCESS);
  MPI_Datatype stripes{};
  MPI_Type_vector(200, 100, 100 * world.size, MPI_INT, &stripes);
  MPI_Type_commit(&stripes);
  MPI_File_set_view(file, MPI_Offset{400} * world.rank, MPI_INT, stripes, "native", MPI_INFO_NULL);
  for (int form = 0; form < 6; ++form) {
    std::vector<int> values(offloaded_count, 1);
    std::array<MPI_Request, 2> requests{};
    std::array<MPI_Status, 2> statuses{};
    std::array<int, 2> indices{};
    MPI_File_iwrite_at_all(file, 0, data.data(), static_cast<int>(data.size()), MPI_INT, requests.data());
    if (world.rank > 0) finish(requests[0]);
    MPI_Iallreduce(MPI_IN_PLACE, values.data(), offloaded_count, MPI_INT, MPI_SUM, MPI_COMM_WORLD,
                   &requests[1]);
    for (int done = 0; !all_equal(requests, MPI_REQUEST_NULL);) {
      const std::array before = requests;
      switch (form) {
        case 0: MPI_Waitall(2, requests.data(), statuses.data()); break;
        case 1: MPI_Testall(2, requests.data(), &done, statuses.data()); break;
        case 2: MPI_Waitany(2, requests.data(), indices.data(), statuses.data()); break;
        case 3: MPI_Testany(2, requests.data(), indices.data(), &done, statuses.data()); break;
        case 4: MPI_Waitsome(2, requests.data(), &done, indices.data(), statuses.data()); break;
        default: MPI_Testsome(2, requests.data(), &done, indices.data(), statuses.data());
      }
      CHECK(form != 1 || done != 0 || requests == before);
    }
    CHECK(all_equal(values, world.size));
  }
  MPI_File_close(&file);
  MPI_Type_free(&stripes);
}

// A rank that slept in its wait would answer one-sided calls only when it woke.
MPI_TEST(waits_without_sleeping) {
  const auto sleeps = [] {
    rusage usage{};
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
  };
  check_sum(MPI_COMM_WORLD, offloaded_count);
  if (world.rank == 0) usleep(300000);
  const long before = sleeps();
  check_sum(MPI_COMM_WORLD, offloaded_count);
  CHECK_THAT(sleeps() - before < 50, std::to_string(sleeps() - before) + " sleeps");
}

MPI_TEST(overlapping_buffers) {
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  constexpr int n = offloaded_count;
  const int peer = 1 - world.rank;
  std::vector<int> array(std::size_t{4} * n);
  const std::array counts{n, n};
  MPI_Request request{};
  const auto exchange = [&](std::array<int, 2> from, std::array<int, 2> to) {
    std::iota(array.begin(), array.end(), 100000 * world.rank);
    const int error = MPI_Ialltoallv(array.data(), counts.data(), from.data(), MPI_INT, array.data(),
                                     counts.data(), to.data(), MPI_INT, MPI_COMM_WORLD, &request);
    return error != MPI_SUCCESS ? error : finish(request);
  };
  CHECK(exchange({0, n}, {0, n}) == MPI_ERR_BUFFER);
  CHECK(exchange({0, n}, {3 * n, 2 * n - 1}) == MPI_ERR_BUFFER);
  CHECK(MPI_Iallreduce(array.data(), &array[1], n, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request) ==
        MPI_ERR_BUFFER);
  CHECK(exchange({0, 2 * n}, {n, 3 * n}) == MPI_SUCCESS);
  CHECK(array[n + 2 * n * peer] == 100000 * peer + 2 * n * world.rank);

  // Even elements go into odd ones, with few pieces and with very many.
  MPI_Datatype every_other{};
  MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &every_other);
  MPI_Type_commit(&every_other);
  for (const int count : {1500, n}) {
    std::iota(array.begin(), array.end(), 100000 * world.rank);
    MPI_Ialltoall(array.data(), count, every_other, &array[1], count, every_other, MPI_COMM_WORLD, &request);
    CHECK(finish(request) == MPI_SUCCESS);
    for (int i = 0; i < 2 * count; ++i)
      CHECK(array[2 * i + 1] == 100000 * (i / count) + 2 * (count * world.rank + i % count));
  }
  CHECK(MPI_Ialltoall(array.data(), 1500, every_other, &array[2], 1500, every_other, MPI_COMM_WORLD,
                      &request) == MPI_ERR_BUFFER);
  MPI_Type_free(&every_other);

  std::fill(array.begin(), array.end(), world.rank);
  MPI_Iallgather(&array[std::size_t{n} * world.rank], n, MPI_INT, array.data(), n, MPI_INT, MPI_COMM_WORLD,
                 &request);
  CHECK(finish(request) == MPI_SUCCESS);
  for (int i = 0; i < 2 * n; ++i) CHECK(array[i] == i / n);
}

// The first call is left to the library, which rejects it, and the layer rejects the second.
MPI_TEST(rejected_on_one_rank) {
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  std::vector<int> values(offloaded_count);
  MPI_Request request{};
  if (world.rank == 1) {
    CHECK(MPI_Ibcast(values.data(), -1, MPI_INT, 0, MPI_COMM_WORLD, &request) != MPI_SUCCESS);
    CHECK(MPI_Ibcast(values.data(), offloaded_count, MPI_INT, 7, MPI_COMM_WORLD, &request) != MPI_SUCCESS);
  }
  check_two_broadcasts(world);
}

// Each rank sends to one that sends nothing back.
MPI_TEST(one_way_messages) {
  const int below = (world.rank + world.size - 1) % world.size;
  int received = -1;
  MPI_Sendrecv(&world.rank, 1, MPI_INT, (world.rank + 1) % world.size, 0, &received, 1, MPI_INT, below, 0,
               MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  CHECK(received == below);
  check_sum(MPI_COMM_WORLD, offloaded_count);
}

// MPICH deletes the world's attributes in MPI_Finalize, after those of MPI_COMM_SELF.
MPI_TEST(request_freed_in_finalize) {
  static std::vector<int> values(offloaded_count, 1);
  static MPI_Request request{};
  PERSISTENT(Allreduce)
  (MPI_IN_PLACE, values.data(), offloaded_count, MPI_INT, MPI_SUM, MPI_COMM_WORLD, MPI_INFO_NULL, &request);
  const auto on_delete = [](MPI_Comm, int, void*, void*) -> int {
    MPI_Start(&request);
    CHECK(finish(request) == MPI_SUCCESS && all_equal(values, 2) &&
          MPI_Request_free(&request) == MPI_SUCCESS);
    return MPI_SUCCESS;
  };
  int key = 0;
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_delete, &key, nullptr);
  MPI_Comm_set_attr(MPI_COMM_WORLD, key, nullptr);
}

// The program takes all the descriptors that its limit allowed it, and peers connect only afterwards.
MPI_TEST(descriptors_used_up) {
  const int limit = std::stoi(world.arguments[2]);
  std::vector<int> taken{0};
  while (taken.back() >= 0 && taken.back() < limit - 1) taken.push_back(open("/dev/null", O_RDONLY));
  check_sum(MPI_COMM_WORLD, 500000);
  for (std::size_t i = 1; i < taken.size(); ++i) close(taken[i]);
}

MPI_TEST(load_library) { CHECK(dlopen(world.arguments[2], RTLD_NOW | RTLD_LOCAL) != nullptr); }

MPI_TEST(large_sum) { check_sum(MPI_COMM_WORLD, offloaded_count); }

}  // namespace
}  // namespace sidelane::test
