#include "mpi/harness.hpp"

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <map>
#include <sstream>

namespace sidelane::test {
namespace {

auto& registry() {
  static std::map<std::string, std::pair<void (*)(const World&), int>> tests;
  return tests;
}

}  // namespace

Registered::Registered(const char* name, void (*body)(const World&), int thread_level) noexcept {
  registry()[name] = {body, thread_level};
}

void fail(const char* file, int line, const std::string& what) {
  std::fprintf(stderr, "%s:%d: failed: %s\n", file, line, what.c_str());
  std::_Exit(1);
}

long status_kib(const std::string& name) {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != name + ":") {
  }
  long kib = 0;
  CHECK_THAT(status >> kib, "no " + name);
  return kib;
}

void check_sum(MPI_Comm comm, int count) {
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(comm, &rank);
  MPI_Comm_size(comm, &size);
  std::vector<int> values(count, rank + 1);
  MPI_Request request{};
  MPI_Iallreduce(MPI_IN_PLACE, values.data(), count, MPI_INT, MPI_SUM, comm, &request);
  CHECK(finish(request) == MPI_SUCCESS && all_equal(values, size * (size + 1) / 2));
}

}  // namespace sidelane::test

int main(int argc, char** argv) {
  using namespace sidelane::test;
  std::vector<void (*)(const World&)> bodies;
  int level = MPI_THREAD_SINGLE;
  std::istringstream names(argc > 1 ? argv[1] : "+");
  for (std::string name; std::getline(names, name, '+');) {
    CHECK_THAT(registry().contains(name), "usage: mpi_tests NAME[+NAME...] [ARGUMENT...]");
    const auto [body, needed] = registry()[name];
    bodies.push_back(body);
    level = std::max(level, needed);
  }
  World world{0, 0, argv};
  int provided = -1;
  level == MPI_THREAD_SINGLE ? MPI_Init(&argc, &argv) : MPI_Init_thread(&argc, &argv, level, &provided);
  MPI_Query_thread(&provided);
  CHECK(provided == level);
  MPI_Comm_rank(MPI_COMM_WORLD, &world.rank);
  MPI_Comm_size(MPI_COMM_WORLD, &world.size);
  for (const auto body : bodies) body(world);
  return MPI_Finalize();
}
