#include "mpi/abi/extra_reductions.hpp"

#include <bit>

#include "datatype/kernels.hpp"
#include "mpi/abi/errors_returned.hpp"
#include "mpi/abi/predefined.hpp"

namespace sidelane::mpi {
namespace {

constexpr std::array candidates{Type::int8, Type::uint8};
constexpr std::size_t integer_op_count = static_cast<std::size_t>(Op::bxor) + 1;

std::array<MPI_Datatype, 3> datatypes() { return {MPI_CHAR, MPI_CHARACTER, MPI_BYTE}; }

ExtraReductions::Matches agreed{};

// Too few values for Open MPI's vector code, whose sums of bytes saturate where its others wrap.
std::uint8_t matching_candidates(MPI_Datatype datatype, Op op) {
  using Values = std::array<std::uint8_t, 8>;
  constexpr Values left{0xf0, 0x70, 0x7f, 0x00, 0x00, 0x03, 0x81, 0x05};
  constexpr Values right{0x70, 0xf0, 0x02, 0x09, 0x00, 0x06, 0xfe, 0x00};
  Values theirs = right;
  if (datatype == MPI_DATATYPE_NULL || datatype == MPI_Datatype{} ||
      LIBRARY(MPI_Reduce_local)(left.data(), theirs.data(), left.size(), datatype,
                                PredefinedOps::handle(op)) != MPI_SUCCESS)
    return 0;
  std::uint8_t matches = 0;
  for (std::size_t i = 0; i < candidates.size(); ++i) {
    Values ours{};
    core::Reducer(candidates[i], op)(std::as_bytes(std::span(left)).data(),
                                     std::as_bytes(std::span(right)).data(),
                                     std::as_writable_bytes(std::span(ours)).data(), ours.size());
    if (ours == theirs) matches |= 1U << i;
  }
  return matches;
}

}  // namespace

ExtraReductions::Matches ExtraReductions::try_library() {
  const ErrorsReturned errors_returned;
  for (std::size_t type = 0; type < agreed.size(); ++type) {
    for (std::size_t op = 0; op < integer_op_count; ++op)
      agreed[type][op] = matching_candidates(datatypes()[type], static_cast<Op>(op));
  }
  return agreed;
}

void ExtraReductions::keep_common(const Matches& other) {
  for (std::size_t type = 0; type < agreed.size(); ++type) {
    for (std::size_t op = 0; op < integer_op_count; ++op) agreed[type][op] &= other[type][op];
  }
}

std::optional<Type> ExtraReductions::find(MPI_Datatype datatype, Op op) {
  const std::array known = datatypes();
  const auto* found = std::find(known.begin(), known.end(), datatype);
  if (found == known.end() || static_cast<std::size_t>(op) >= integer_op_count) return std::nullopt;
  const std::uint8_t matches = agreed[found - known.begin()][static_cast<std::size_t>(op)];
  return matches == 0 ? std::nullopt : std::optional(candidates[std::countr_zero(matches)]);
}

}  // namespace sidelane::mpi
