// Random datatypes of ints, each with its type map worked out from the standard's definitions.
#pragma once

#include <memory>
#include <random>

#include "mpi/harness.hpp"

namespace sidelane::test {

// Offsets and extents are in ints. Neither the ints nor consecutive elements overlap.
struct IntType {
  std::shared_ptr<MPI_Datatype> handle;
  std::vector<std::int64_t> offsets;
  std::int64_t extent = 1;
};

IntType random_type(std::mt19937_64& random, int ints, int depth);

// Commits the type and frees it with its last owner.
std::shared_ptr<MPI_Datatype> owned(MPI_Datatype type);

}  // namespace sidelane::test
