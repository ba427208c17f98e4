// Compares the engine's result with the MPI library's, for SIDELANE_VERIFY.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "datatype/types.hpp"

namespace sidelane::mpi {

using Bytes = std::span<const std::byte>;

// Both return a description of the first difference.
std::optional<std::string> compare_bytes(Bytes engine, Bytes library);

struct Reduction {
  Type type;
  Op op;
  int ranks;
  // For a floating-point sum: the sum of the terms' absolute values, which bounds its rounding error even
  // where the terms cancel.
  Bytes magnitudes;
};
std::optional<std::string> compare_reduced(Bytes engine, Bytes library, const Reduction& reduction);

// Makes floating-point elements positive.
void take_magnitudes(std::span<std::byte> elements, Type type);

}  // namespace sidelane::mpi
