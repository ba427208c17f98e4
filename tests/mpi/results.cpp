// The bits of a result, and that nothing else is written.
#include <cfenv>
#include <cmath>
#include <numeric>

#include "mpi/harness.hpp"

namespace sidelane::test {
namespace {

// Terms of unlike magnitudes, whose sum depends on their order.
MPI_TEST(same_bits) {
  std::vector<MPI_Comm> copies(150);
  for (MPI_Comm& copy : copies) MPI_Comm_dup(MPI_COMM_WORLD, &copy);
  for (const int count : {4000, 50}) {
    std::vector<double> terms(count);
    for (int i = 0; i < count; ++i)
      terms[i] = std::ldexp(1.0 / (3 + i + 11 * world.rank), (i + 5 * world.rank) % 23);
    const auto sums_on = [&](MPI_Comm comm) {
      std::vector<double> sums(std::size_t{2} * count);
      MPI_Allreduce(terms.data(), sums.data(), count, MPI_DOUBLE, MPI_SUM, comm);
      MPI_Reduce(terms.data(), &sums[count], count, MPI_DOUBLE, MPI_SUM, world.size - 1, comm);
      return sums;
    };
    const std::vector<double> first = sums_on(MPI_COMM_WORLD);
    for (MPI_Comm copy : copies) CHECK(sums_on(copy) == first && sums_on(MPI_COMM_WORLD) == first);
    MPI_Comm_free(&copies.back());
    copies.pop_back();
  }
}

// The exact sum lies just beside 1 or -1.
MPI_TEST(rounding_modes) {
  for (const int count : {1, 3000, 200000}) {
    for (const bool blocks : {true, false}) {
      const auto sum_in = [&](int mode, float sign) {
        std::vector<float> values(count, sign * (world.rank == 0 ? 1 : 1e-20F));
        MPI_Request request = MPI_REQUEST_NULL;
        std::fesetround(mode);
        blocks ? MPI_Allreduce(MPI_IN_PLACE, values.data(), count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD)
               : MPI_Iallreduce(MPI_IN_PLACE, values.data(), count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD,
                                &request);
        finish(request);
        CHECK(std::fegetround() == mode);
        std::fesetround(FE_TONEAREST);
        return values;
      };
      CHECK(std::ranges::min(sum_in(FE_UPWARD, 1)) > 1 && all_equal(sum_in(FE_TOWARDZERO, 1), 1));
      CHECK(std::ranges::max(sum_in(FE_DOWNWARD, -1)) < -1 && all_equal(sum_in(FE_TONEAREST, 1), 1));
    }
  }
}

MPI_TEST(reduce_scatter_in_place) {
  for (const int count : {1, 700, 100000}) {
    for (const bool blocks : {true, false}) {
      std::vector<int> counts(world.size);
      std::iota(counts.begin(), counts.end(), count);
      const int start = std::reduce(counts.begin(), counts.begin() + world.rank);
      std::vector<int> values(std::reduce(counts.begin(), counts.end()));
      std::iota(values.begin(), values.end(), 1);
      MPI_Request request = MPI_REQUEST_NULL;
      blocks
          ? MPI_Reduce_scatter(MPI_IN_PLACE, values.data(), counts.data(), MPI_INT, MPI_SUM, MPI_COMM_WORLD)
          : MPI_Ireduce_scatter(MPI_IN_PLACE, values.data(), counts.data(), MPI_INT, MPI_SUM, MPI_COMM_WORLD,
                                &request);
      finish(request);
      for (int i = 0; i < std::ssize(values); ++i)
        CHECK_THAT(values[i] == (i < counts[world.rank] ? (start + i + 1) * world.size : i + 1),
                   "element " + std::to_string(i));
    }
  }
}

}  // namespace
}  // namespace sidelane::test
