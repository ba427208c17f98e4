// Unusual memory, and the process around it.
#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <complex>
#include <csignal>
#include <span>

#include "mpi/harness.hpp"

namespace sidelane::test {
namespace {

std::span<int> map_ints(std::size_t count, int value, void* at = nullptr) {
  void* pages = mmap(at, count * sizeof(int), PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | (at != nullptr ? MAP_FIXED : 0), -1, 0);
  CHECK(pages != MAP_FAILED);
  const std::span ints(static_cast<int*>(pages), count);
  std::fill(ints.begin(), ints.end(), value);
  return ints;
}

// New pages at the same address each time, which a stale registration would miss.
MPI_TEST(read_only_and_remapped) {
  constexpr int count = 1 << 18;
  std::span<int> send;
  std::span<int> receive;
  for (int value = 1; value <= 3; ++value) {
    send = map_ints(std::size_t{count} * world.size, value, send.data());
    receive = map_ints(send.size(), 0, receive.data());
    mprotect(send.data(), send.size_bytes(), PROT_READ);
    MPI_Alltoall(send.data(), count, MPI_INT, receive.data(), count, MPI_INT, MPI_COMM_WORLD);
    CHECK(all_equal(receive, value));
    MPI_Allreduce(send.data(), receive.data(), count * world.size, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    CHECK(all_equal(receive, value * world.size));
    MPI_Bcast(world.rank == 0 ? send.data() : receive.data(), count * world.size, MPI_INT, 0, MPI_COMM_WORLD);
    CHECK(world.rank == 0 || all_equal(receive, value));
  }
}

// One message of 2.25 GiB. The sender's pages are mostly untouched, and so cost nothing.
MPI_TEST(past_2_gib) {
  constexpr int count = 9 << 25;
  constexpr int step = 1 << 20;
  void* pages =
      mmap(nullptr, count * sizeof(long), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  madvise(pages, count * sizeof(long), world.rank == 0 ? MADV_HUGEPAGE : MADV_NORMAL);
  const std::span values(static_cast<long*>(pages), count);
  for (int i = step - 1; i < count; i += step) values[i] = world.rank == 1 ? i : -1;
  if (world.rank == 0) {
    MPI_Gatherv(MPI_IN_PLACE, 0, MPI_LONG, pages, std::array{0, count}.data(), std::array{0, 0}.data(),
                MPI_LONG, 0, MPI_COMM_WORLD);
  } else {
    MPI_Gatherv(pages, count, MPI_LONG, nullptr, nullptr, nullptr, MPI_LONG, 0, MPI_COMM_WORLD);
  }
  for (int i = step - 1; i < count; i += step) CHECK(values[i] == i);
}

MPI_TEST(empty_types) {
  MPI_Datatype empty{};
  MPI_Type_contiguous(0, MPI_INT, &empty);
  MPI_Type_commit(&empty);
  int untouched = 5;
  MPI_Allgather(nullptr, world.rank == 0 ? 3 : 0, world.rank == 0 ? empty : MPI_INT, &untouched, 7, empty,
                MPI_COMM_WORLD);
  CHECK(untouched == 5);
}

MPI_TEST(unused_arguments) {
  const int one = 1;
  int result = 0;
  std::vector<int> all(world.size, 1);
  const bool is_first = world.rank == 0;
  MPI_Exscan(&one, is_first ? nullptr : &result, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  CHECK(result == world.rank);
  MPI_Reduce(&one, is_first ? &result : nullptr, 1, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD);
  CHECK(!is_first || result == world.size);
  if (is_first) {
    MPI_Scatter(all.data(), 1, MPI_INT, MPI_IN_PLACE, -1, MPI_DATATYPE_NULL, 0, MPI_COMM_WORLD);
  } else {
    MPI_Scatter(nullptr, -1, MPI_DATATYPE_NULL, &result, 1, MPI_INT, 0, MPI_COMM_WORLD);
    CHECK(result == 1);
  }
}

MPI_TEST(fork_and_system) {
  std::vector<int> values(1 << 22, 1);
  MPI_Request request{};
  MPI_Iallreduce(MPI_IN_PLACE, values.data(), 1 << 22, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
  const pid_t child = fork();
  if (child == 0) std::exit(7);  // which runs the destructors of statics
  int status = 0;
  CHECK(waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == 7);
  status = std::system("exit 3");
  CHECK(WIFEXITED(status) && WEXITSTATUS(status) == 3);
  finish(request);
  CHECK(all_equal(values, world.size));
  check_sum(MPI_COMM_WORLD);
}

// Loading libfabric must leave no trace.
MPI_TEST(signals_and_environment) {
  for (const int number : {SIGTERM, SIGINT}) {
    struct sigaction action {};
    sigaction(number, nullptr, &action);
    CHECK(action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN);
  }
  CHECK(std::getenv("FI_OFI_RXM_BUFFER_SIZE") == nullptr);
  check_sum(MPI_COMM_WORLD);
}

// Needs the stand-in driver, whose memory faults unless MPI_Pack or MPI_Unpack
// touches it. Only rank 0 uses it.
MPI_TEST(device_buffers) {
  const auto allocate = reinterpret_cast<int* (*)(std::size_t)>(dlsym(RTLD_DEFAULT, "stand_in_allocate"));
  const auto copy =
      reinterpret_cast<void (*)(void*, const void*, std::size_t)>(dlsym(RTLD_DEFAULT, "stand_in_copy"));
  CHECK(allocate != nullptr && copy != nullptr);
  constexpr int count = 200000;
  std::vector<int> host(std::size_t{count} * world.size, world.rank + 1);
  const std::size_t bytes = host.size() * sizeof(int);
  std::vector<int> spare(host.size());
  int* send = world.rank == 0 ? allocate(bytes) : host.data();
  int* receive = world.rank == 0 ? allocate(bytes) : spare.data();
  if (world.rank == 0) copy(send, host.data(), bytes);
  std::vector<int> result(host.size());

  MPI_Request request{};
  MPI_Ialltoall(send, count, MPI_INT, receive, count, MPI_INT, MPI_COMM_WORLD, &request);
  finish(request);
  copy(result.data(), receive, bytes);
  for (std::size_t i = 0; i < result.size(); ++i) CHECK(result[i] == static_cast<int>(i / count) + 1);

  PERSISTENT(Allreduce)(MPI_IN_PLACE, send, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD, MPI_INFO_NULL, &request);
  for (int start = 0; start < 2; ++start) {
    MPI_Start(&request);
    finish(request);
  }
  MPI_Request_free(&request);

  MPI_Datatype every_other{};
  MPI_Type_vector(count / 2, 1, -2, MPI_INT, &every_other);
  MPI_Type_commit(&every_other);
  MPI_Ibcast(world.rank == 1 ? send : receive + count - 1, world.rank == 1 ? count / 2 : 1,
             world.rank == 1 ? MPI_INT : every_other, 1, MPI_COMM_WORLD, &request);
  MPI_Type_free(&every_other);
  finish(request);
  copy(result.data(), receive, bytes);
  for (int i = 0; world.rank == 0 && i < count; ++i) CHECK(result[i] == (i % 2 == 0 ? 1 : 6));
}

template <class T>
void check_op(const World& world, MPI_Datatype type, MPI_Op op, T of_rank_0, T of_others, T expected) {
  std::array<T, 3> values{};
  values.fill(world.rank == 0 ? of_rank_0 : of_others);
  MPI_Allreduce(MPI_IN_PLACE, values.data(), 3, type, op, MPI_COMM_WORLD);
  std::array<char, MPI_MAX_OBJECT_NAME> name{};
  int length = 0;
  MPI_Type_get_name(type, name.data(), &length);
  CHECK_THAT(all_equal(values, expected), std::string("a reduction of ") + name.data());
}

template <class T>
void check_numbers(const World& world, std::initializer_list<MPI_Datatype> types) {
  const auto odd = static_cast<T>(-3);  // tells signed from unsigned
  for (MPI_Datatype type : types) {
    check_op<T>(world, type, MPI_SUM, odd, 6, 3);
    check_op<T>(world, type, MPI_PROD, 3, 6, 18);
    if constexpr (!std::is_class_v<T>) {
      check_op<T>(world, type, MPI_MIN, odd, 6, std::min<T>(odd, 6));
      check_op<T>(world, type, MPI_MAX, odd, 6, std::max<T>(odd, 6));
    }
    if constexpr (std::is_integral_v<T>) {
      for (const auto& [op, expected] : {std::pair(MPI_BAND, 2),
                                         {MPI_BOR, 7},
                                         {MPI_BXOR, 5},
                                         {MPI_LAND, 1},
                                         {MPI_LOR, 1},
                                         {MPI_LXOR, 0}}) {
        check_op<T>(world, type, op, 3, 6, static_cast<T>(expected));
      }
    }
  }
}

template <class Value, class Index = int>
void check_pairs(const World& world, MPI_Datatype type) {
  using Pair = std::pair<Value, Index>;
  check_op<Pair>(world, type, MPI_MINLOC, {2, 7}, {1, 9}, {1, 9});
  check_op<Pair>(world, type, MPI_MAXLOC, {2, 7}, {2, 4}, {2, 4});
}

MPI_TEST(predefined_reductions) {
  check_numbers<std::int8_t>(world, {MPI_SIGNED_CHAR, MPI_INT8_T, MPI_INTEGER1});
  check_numbers<std::int16_t>(world, {MPI_SHORT, MPI_INT16_T, MPI_INTEGER2});
  check_numbers<std::int32_t>(world, {MPI_INT, MPI_INT32_T, MPI_INTEGER, MPI_INTEGER4});
  check_numbers<std::int64_t>(
      world, {MPI_LONG, MPI_LONG_LONG, MPI_INT64_T, MPI_INTEGER8, MPI_AINT, MPI_OFFSET, MPI_COUNT});
  check_numbers<std::uint8_t>(world, {MPI_UNSIGNED_CHAR, MPI_UINT8_T});
  check_numbers<std::uint16_t>(world, {MPI_UNSIGNED_SHORT, MPI_UINT16_T});
  check_numbers<std::uint32_t>(world, {MPI_UNSIGNED, MPI_UINT32_T});
  check_numbers<std::uint64_t>(world, {MPI_UNSIGNED_LONG, MPI_UNSIGNED_LONG_LONG, MPI_UINT64_T});
  check_numbers<float>(world, {MPI_FLOAT, MPI_REAL, MPI_REAL4});
  MPI_Datatype kind{};
  MPI_Type_create_f90_real(15, MPI_UNDEFINED, &kind);
  check_numbers<double>(world, {MPI_DOUBLE, MPI_DOUBLE_PRECISION, MPI_REAL8, kind});
  check_numbers<long double>(world, {MPI_LONG_DOUBLE});
  check_numbers<std::complex<float>>(world,
                                     {MPI_C_FLOAT_COMPLEX, MPI_CXX_FLOAT_COMPLEX, MPI_COMPLEX, MPI_COMPLEX8});
  check_numbers<std::complex<double>>(
      world, {MPI_C_DOUBLE_COMPLEX, MPI_CXX_DOUBLE_COMPLEX, MPI_DOUBLE_COMPLEX, MPI_COMPLEX16});
  check_numbers<std::complex<long double>>(world, {MPI_C_LONG_DOUBLE_COMPLEX, MPI_CXX_LONG_DOUBLE_COMPLEX});
  for (MPI_Datatype type : {MPI_C_BOOL, MPI_CXX_BOOL}) check_op(world, type, MPI_LXOR, true, false, true);
  check_op(world, MPI_LOGICAL, MPI_LAND, 1, 0, 0);
  check_op<unsigned char>(world, MPI_BYTE, MPI_BXOR, 3, 6, 5);
  check_pairs<short>(world, MPI_SHORT_INT);
  check_pairs<int>(world, MPI_2INT);
  check_pairs<int>(world, MPI_2INTEGER);
  check_pairs<long>(world, MPI_LONG_INT);
  check_pairs<float>(world, MPI_FLOAT_INT);
  check_pairs<double>(world, MPI_DOUBLE_INT);
  check_pairs<long double>(world, MPI_LONG_DOUBLE_INT);
  check_pairs<float, float>(world, MPI_2REAL);
  check_pairs<double, double>(world, MPI_2DOUBLE_PRECISION);
}

// For SIDELANE_VERIFY: sums whose terms cancel, so that two orders of summing differ in every digit.
MPI_TEST(cancelling_sums) {
  std::vector<float> terms(40000);
  for (std::size_t i = 0; i < terms.size(); ++i)
    terms[i] = std::array{1e8F, 1.0F, -1e8F}.at((i + world.rank) % 3);
  std::vector<float> sums(terms.size());
  MPI_Request request{};
  MPI_Iallreduce(terms.data(), sums.data(), 40000, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD, &request);
  finish(request);
  MPI_Allreduce(MPI_IN_PLACE, terms.data(), 40000, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
  std::vector<int> blocks(world.size, world.rank);
  MPI_Alltoall(MPI_IN_PLACE, 0, MPI_INT, blocks.data(), 1, MPI_INT, MPI_COMM_WORLD);
  PERSISTENT(Allgather)
  (&world.rank, 1, MPI_INT, blocks.data(), 1, MPI_INT, MPI_COMM_WORLD, MPI_INFO_NULL, &request);
  MPI_Start(&request);
  finish(request);
  MPI_Request_free(&request);
  CHECK(blocks.back() == world.size - 1 && sums[0] <= 1);
}

}  // namespace
}  // namespace sidelane::test
