// The process stays as the library would leave it: its end, and its memory.
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <cstring>
#include <fstream>
#include <thread>

#include "mpi/harness.hpp"

namespace sidelane::test {
namespace {

// Calls of several kinds that use scratch space, after other work on the heap.
void use_collectives() {
  std::vector<std::string> litter;
  for (std::size_t bytes = 16; bytes < 300000; bytes += bytes / 8) litter.emplace_back(bytes, 'x');
  int size = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPI_Datatype every_other{};
  MPI_Type_vector(20000, 1, 2, MPI_INT, &every_other);
  MPI_Type_commit(&every_other);
  std::vector<int> values(40000, 1);
  std::vector<int> sums(values.size());
  MPI_Reduce(values.data(), sums.data(), 40000, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD);
  MPI_Bcast(sums.data(), 1, every_other, 0, MPI_COMM_WORLD);
  MPI_Reduce_scatter_block(MPI_IN_PLACE, values.data(), 40000 / size, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  CHECK(sums[39998] == size && values[0] == size);
  MPI_Type_free(&every_other);
  check_sum(MPI_COMM_WORLD, 40000);
  for (const std::string& text : litter) CHECK(all_equal(text, 'x'));
}

MPI_TEST_AT(calls_at_the_end, MPI_THREAD_SERIALIZED) {
  std::thread([] {
    pthread_key_t key{};
    pthread_key_create(&key, [](void*) { use_collectives(); });
    pthread_setspecific(key, &key);
    use_collectives();
  }).join();

  // Made before the calls, and so destroyed after whatever they make.
  static const struct Finalizer {
    ~Finalizer() {
      use_collectives();
      MPI_Finalize();
    }
  } finalizer;
  CHECK(std::atexit(use_collectives) == 0);
  use_collectives();
  std::exit(0);  // NOLINT(concurrency-mt-unsafe): the other thread has ended
}

MPI_TEST(alloc_mem) {
  constexpr int count = 1 << 24;
  const long resident = status_kib("VmRSS");
  int* values = nullptr;
  MPI_Alloc_mem(count * sizeof(int), MPI_INFO_NULL, static_cast<void*>(&values));
  CHECK_THAT(status_kib("VmRSS") - resident < 8192, "untouched memory is resident");
  std::fill_n(values, count, world.rank);
  const pid_t child = fork();
  if (child == 0) values[0] = -1, _exit(0);
  CHECK(waitpid(child, nullptr, 0) == child && values[0] == world.rank);

  MPI_Bcast(values, count, MPI_INT, 1, MPI_COMM_WORLD);
  CHECK(std::count(values, values + count, 1) == count);
  MPI_Free_mem(values);
  MPI_Barrier(MPI_COMM_WORLD);
  CHECK_THAT(status_kib("VmRSS") - resident < 8192, "freed memory is resident");
}

MPI_TEST(scratch_is_given_back) {
  constexpr int count = 1 << 23;
  std::vector<int> values(count, 1);
  const long before = status_kib("RssAnon");
  const auto check_given_back = [&] {
    std::this_thread::sleep_for(std::chrono::seconds(1));
    const long kept = status_kib("RssAnon") - before;
    CHECK_THAT(kept < 4096, std::to_string(kept) + " KiB");
  };
  MPI_Reduce_scatter_block(MPI_IN_PLACE, values.data(), count / world.size, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  check_given_back();
  MPI_Request request{};
  MPI_Ialltoall(MPI_IN_PLACE, 0, MPI_INT, values.data(), count / world.size, MPI_INT, MPI_COMM_WORLD,
                &request);
  finish(request);
  check_given_back();
}

MPI_TEST(shared_mappings_are_small) {
  use_collectives();
  std::ifstream maps("/proc/self/maps");
  unsigned long bytes = 0;
  for (std::string line; std::getline(maps, line);) {
    if (line.find("memfd:sidelane") != std::string::npos)
      bytes += std::stoul(line.substr(line.find('-') + 1), nullptr, 16) - std::stoul(line, nullptr, 16);
  }
  CHECK_THAT(bytes > 0 && bytes / world.size < 24 << 20, std::to_string(bytes) + " bytes");
}

}  // namespace
}  // namespace sidelane::test
