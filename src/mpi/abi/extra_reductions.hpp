// Reductions that MPI does not define but the loaded library does, such as a sum of MPI_CHAR.
#pragma once

#include <array>
#include <optional>

#include "datatype/types.hpp"
#include "mpi/abi/library.hpp"

namespace sidelane::mpi {

class ExtraReductions {
 public:
  // For each datatype and integer operation, a bit for each of our kernels that gives the library's results.
  using Matches = std::array<std::array<std::uint8_t, static_cast<std::size_t>(Op::bxor) + 1>, 3>;

  // Tries the library on a few values. Libraries differ in which pairs they accept, and in whether a
  // character has a sign, so a rank then keeps only what all others have found too.
  static Matches try_library();
  static void keep_common(const Matches& other);
  static std::optional<Type> find(MPI_Datatype datatype, Op op);
};

}  // namespace sidelane::mpi
