// Works out a datatype's layout by retracing the calls that built it.
#pragma once

#include <bitset>
#include <optional>

#include "datatype/layout.hpp"
#include "datatype/types.hpp"
#include "mpi/abi/library.hpp"

namespace sidelane::mpi {

struct Datatype {
  std::int64_t size = 0;
  std::int64_t extent = 0;
  std::int64_t true_lb = 0;
  std::int64_t true_extent = 0;
  core::Layout::Shared
      layout;  // null if it was built in a way that we do not know; the library then packs it
  std::optional<Type> element;                 // if it consists of one type that can be reduced
  std::bitset<core::op_names.size()> kernels;  // the operations that are defined on that type
  bool is_predefined = false;
  bool is_contiguous = false;  // any count of it is one run of bytes from the buffer's address
};

Datatype flatten(MPI_Datatype type);

}  // namespace sidelane::mpi
