#include "mpi/abi/predefined.hpp"

#include <initializer_list>
#include <mutex>

#include "datatype/types.hpp"

namespace sidelane::mpi {
namespace {

std::optional<Type> of_size(std::int64_t bytes, std::initializer_list<Type> types) {
  const auto* found =
      std::find_if(types.begin(), types.end(), [&](Type type) { return core::traits(type).packed == bytes; });
  return found == types.end() ? std::nullopt : std::optional(*found);
}

bool is_among(MPI_Datatype type, std::initializer_list<MPI_Datatype> list) {
  return std::find(list.begin(), list.end(), type) != list.end();
}

// MPI lets a library leave out the sized Fortran types.
std::optional<TypeGroup> optional_group(MPI_Datatype type) {
#if defined(MPI_INTEGER1) && defined(MPI_INTEGER8)
  if (is_among(type, {MPI_INTEGER1, MPI_INTEGER2, MPI_INTEGER4, MPI_INTEGER8}))
    return TypeGroup::signed_integer;
#endif
#if defined(MPI_LOGICAL1) && defined(MPI_LOGICAL8)
  if (is_among(type, {MPI_LOGICAL1, MPI_LOGICAL2, MPI_LOGICAL4, MPI_LOGICAL8}))
    return TypeGroup::signed_integer;
#endif
#if defined(MPI_REAL8) && defined(MPI_COMPLEX16)
  if (is_among(type, {MPI_REAL4, MPI_REAL8})) return TypeGroup::real;
  if (is_among(type, {MPI_COMPLEX8, MPI_COMPLEX16})) return TypeGroup::complex;
#endif
#if defined(MPI_REAL16) && defined(MPI_COMPLEX32)
  if (type == MPI_REAL16) return TypeGroup::real;
  if (type == MPI_COMPLEX32) return TypeGroup::complex;
#endif
  return std::nullopt;
}

std::optional<TypeGroup> group_of(MPI_Datatype type) {
  if (is_among(type,
               {MPI_SIGNED_CHAR, MPI_SHORT, MPI_INT, MPI_LONG, MPI_LONG_LONG_INT, MPI_INT8_T, MPI_INT16_T,
                MPI_INT32_T, MPI_INT64_T, MPI_AINT, MPI_OFFSET, MPI_COUNT, MPI_INTEGER, MPI_LOGICAL})) {
    return TypeGroup::signed_integer;
  }
  if (is_among(type, {MPI_UNSIGNED_CHAR, MPI_UNSIGNED_SHORT, MPI_UNSIGNED, MPI_UNSIGNED_LONG,
                      MPI_UNSIGNED_LONG_LONG, MPI_UINT8_T, MPI_UINT16_T, MPI_UINT32_T, MPI_UINT64_T})) {
    return TypeGroup::unsigned_integer;
  }
  if (is_among(type, {MPI_FLOAT, MPI_DOUBLE, MPI_REAL, MPI_DOUBLE_PRECISION})) return TypeGroup::real;
  if (is_among(type, {MPI_C_FLOAT_COMPLEX, MPI_C_DOUBLE_COMPLEX, MPI_CXX_FLOAT_COMPLEX,
                      MPI_CXX_DOUBLE_COMPLEX, MPI_COMPLEX, MPI_DOUBLE_COMPLEX})) {
    return TypeGroup::complex;
  }
  return optional_group(type);
}

}  // namespace

std::optional<Type> sized_type(TypeGroup group, std::int64_t bytes) {
  switch (group) {
    case TypeGroup::signed_integer:
      return of_size(bytes, {Type::int8, Type::int16, Type::int32, Type::int64});
    case TypeGroup::unsigned_integer:
      return of_size(bytes, {Type::uint8, Type::uint16, Type::uint32, Type::uint64});
    case TypeGroup::real: return of_size(bytes, {Type::float32, Type::float64, Type::float128});
    case TypeGroup::complex:
      return of_size(bytes, {Type::complex_float32, Type::complex_float64, Type::complex_float128});
  }
  return std::nullopt;
}

std::optional<Type> element_type(MPI_Datatype predefined, std::int64_t bytes) {
  if (const auto group = group_of(predefined)) return sized_type(*group, bytes);
  const std::initializer_list<std::pair<MPI_Datatype, Type>> others{
      {MPI_BYTE, Type::byte},
      {MPI_C_BOOL, Type::boolean},
      {MPI_CXX_BOOL, Type::boolean},
      {MPI_LONG_DOUBLE, Type::long_double},
      {MPI_C_LONG_DOUBLE_COMPLEX, Type::complex_long_double},
      {MPI_CXX_LONG_DOUBLE_COMPLEX, Type::complex_long_double},
      {MPI_SHORT_INT, Type::int16_int32},
      {MPI_2INT, Type::int32_int32},
      {MPI_2INTEGER, Type::int32_int32},
      {MPI_LONG_INT, Type::int64_int32},
      {MPI_FLOAT_INT, Type::float32_int32},
      {MPI_DOUBLE_INT, Type::float64_int32},
      {MPI_LONG_DOUBLE_INT, Type::long_double_int32},
      {MPI_2REAL, Type::float32_float32},
      {MPI_2DOUBLE_PRECISION, Type::float64_float64}};
  for (const auto& [handle, type] : others) {
    if (handle == predefined) return of_size(bytes, {type});
  }
  return std::nullopt;
}

void PredefinedOps::load() {
  static std::once_flag loaded;
  std::call_once(loaded, [] {
    handles = {MPI_SUM,  MPI_PROD, MPI_MIN, MPI_MAX,  MPI_LAND,   MPI_LOR,
               MPI_LXOR, MPI_BAND, MPI_BOR, MPI_BXOR, MPI_MINLOC, MPI_MAXLOC};
  });
}

}  // namespace sidelane::mpi
