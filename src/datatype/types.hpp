// Names and sizes of the element types and reduction operations.
#pragma once

#include <sidelane/types.hpp>

#include <array>
#include <cstdint>
#include <string_view>

namespace sidelane::core {

struct TypeTraits {
  std::string_view name;
  // In the packed stream, a pair's index follows its value without padding.
  std::uint32_t packed;
  std::uint32_t extent = packed;
  std::uint32_t value_bytes = packed;
  std::uint32_t index_offset = packed;
};

template <class Value, class Index = std::int32_t>
constexpr TypeTraits pair_traits(std::string_view name) {
  using Pair = Located<Value, Index>;
  return {name, sizeof(Value) + sizeof(Index), sizeof(Pair), sizeof(Value), offsetof(Pair, index)};
}

// In the order of Type.
inline constexpr auto type_traits = std::to_array<TypeTraits>({
    {"byte", 1},
    {"bool", 1},
    {"int8", 1},
    {"int16", 2},
    {"int32", 4},
    {"int64", 8},
    {"uint8", 1},
    {"uint16", 2},
    {"uint32", 4},
    {"uint64", 8},
    {"float16", 2},
    {"bfloat16", 2},
    {"float32", 4},
    {"float64", 8},
    {"long_double", sizeof(long double)},
    {"float128", 16},
    {"complex_float32", 8},
    {"complex_float64", 16},
    {"complex_long_double", 2 * sizeof(long double)},
    {"complex_float128", 32},
    pair_traits<std::int16_t>("int16_int32"),
    pair_traits<std::int32_t>("int32_int32"),
    pair_traits<std::int64_t>("int64_int32"),
    pair_traits<float>("float32_int32"),
    pair_traits<double>("float64_int32"),
    pair_traits<long double>("long_double_int32"),
    pair_traits<float, float>("float32_float32"),
    pair_traits<double, double>("float64_float64"),
});
static_assert(type_traits.size() == SIDELANE_DOUBLE_DOUBLE + 1);

// Those that MPI has too.
inline constexpr auto op_names = std::to_array<std::string_view>(
    {"sum", "prod", "min", "max", "land", "lor", "lxor", "band", "bor", "bxor", "minloc", "maxloc"});
static_assert(op_names.size() == SIDELANE_MAXLOC + 1);
inline constexpr std::size_t op_count = SIDELANE_AVG + 1;

constexpr const TypeTraits& traits(Type type) { return type_traits[static_cast<std::size_t>(type)]; }
constexpr std::string_view name(Op op) {
  return op == Op::avg ? "avg" : op_names[static_cast<std::size_t>(op)];
}

// Whether the result of a sum or product depends on the order of its terms.
constexpr bool is_floating(Type type) { return type >= Type::float16 && type <= Type::complex_float128; }

// The one type whose format differs between x86 and Arm.
constexpr bool has_long_double(Type type) {
  return type == Type::long_double || type == Type::complex_long_double || type == Type::long_double_int32;
}

#if defined(__SIZEOF_FLOAT128__)
using Float128 = __float128;
#else
using Float128 = long double;  // which is IEEE quadruple precision on Arm
#endif

}  // namespace sidelane::core
