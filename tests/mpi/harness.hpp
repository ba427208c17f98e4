// The MPI tests are plain MPI programs that know nothing of Sidelane. `mpi_tests NAME` runs one; tests/launch
// starts it and checks who ran its calls. Their own bookkeeping calls PMPI, so only what is tested
// counts.
#pragma once

#include <mpi.h>
#if defined(OPEN_MPI) && OMPI_MAJOR_VERSION < 5
#include <mpi-ext.h>
#define PERSISTENT(Name) MPIX_##Name##_init
#elif defined(MPICH_VERSION) && MPI_VERSION < 4
#define HAS_NO_PERSISTENT_COLLECTIVES
#define PERSISTENT(Name) \
  [](auto...) -> int { fail(__FILE__, __LINE__, "the library has no persistent collectives"); }
#else
#define PERSISTENT(Name) MPI_##Name##_init
#endif

#include <algorithm>
#include <string>
#include <vector>

namespace sidelane::test {

#ifdef HAS_NO_PERSISTENT_COLLECTIVES
inline constexpr bool has_persistent_collectives = false;
#else
inline constexpr bool has_persistent_collectives = true;
#endif

struct World {
  int rank;
  int size;
  char** arguments;  // the program, the test's name, and the test's own
};

struct Registered {
  Registered(const char* name, void (*body)(const World&), int thread_level = MPI_THREAD_SINGLE) noexcept;
};

[[noreturn]] void fail(const char* file, int line, const std::string& what);

inline bool all_equal(const auto& values, const auto& expected) {
  return std::all_of(values.begin(), values.end(), [&](const auto& value) { return value == expected; });
}

inline int finish(MPI_Request& request) { return MPI_Wait(&request, MPI_STATUS_IGNORE); }

// A line of /proc/self/status, such as VmRSS.
long status_kib(const std::string& name);

// Sums the ranks' numbers with MPI_Iallreduce and checks the result.
void check_sum(MPI_Comm comm, int count = 1);

}  // namespace sidelane::test

#define CHECK_THAT(condition, what) ((condition) ? void() : ::sidelane::test::fail(__FILE__, __LINE__, what))
#define CHECK(condition) CHECK_THAT(condition, #condition)
#define MPI_TEST_AT(name, level)                          \
  void name(const World& world);                          \
  const Registered registered_##name(#name, name, level); \
  void name([[maybe_unused]] const World& world)
#define MPI_TEST(name) MPI_TEST_AT(name, MPI_THREAD_SINGLE)
