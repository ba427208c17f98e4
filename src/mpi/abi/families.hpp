// The binary interfaces for which there is a layer. Many libraries and versions share each.
#pragma once

#include <array>
#include <string_view>

#include "base/function_ref.hpp"

namespace sidelane::mpi {

struct Family {
  std::string_view name;  // as in libsidelane-NAME.so and --mpi NAME
  std::string_view title;
};
inline constexpr Family open_mpi_family{"openmpi", "Open MPI"};
inline constexpr Family mpich_family{"mpich", "MPICH"};
inline constexpr Family standard_family{"abi", "the standard ABI"};
inline constexpr std::array families{&open_mpi_family, &mpich_family, &standard_family};

// MPI 5 fixes the name of a library with its ABI. The others go by many names, but each family's mpi.h refers
// to a symbol that all its libraries must therefore export. Null for any other library.
inline const Family* family_of(std::string_view file_name, core::FunctionRef<bool(const char*)> exports) {
  // MPICH calls it .so.0 up to 5.0.1. Its 4.3 has a draft with other constants, and lacks this function.
  if (file_name.starts_with("libmpi_abi."))
    return file_name.ends_with(".so.1") || exports("MPI_Abi_get_version") ? &standard_family : nullptr;
  if (exports("ompi_mpi_comm_world")) return &open_mpi_family;
  return exports("MPIR_Dup_fn") ? &mpich_family : nullptr;
}

}  // namespace sidelane::mpi
