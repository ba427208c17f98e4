// Kernels through Highway, which compiles this file once for each instruction set and picks one at run time.
#include <array>
#include <cstring>

#include "datatype/kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "datatype/vector_kernels.cpp"
#include <hwy/foreach_target.h>  // before highway.h
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace sidelane::core::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Few instruction sets multiply bytes. The even and odd ones are done as halves of 16-bit lanes.
template <class D, class V>
V multiply_bytes(D d, V a, V b) {
#if HWY_TARGET == HWY_SCALAR
  return hn::Set(d, static_cast<std::uint8_t>(hn::GetLane(a) * hn::GetLane(b)));
#else
  const hn::Repartition<std::uint16_t, D> wide;
  const auto x = hn::BitCast(wide, a);
  const auto y = hn::BitCast(wide, b);
  const auto even = hn::And(hn::Mul(x, y), hn::Set(wide, 0xff));
  const auto odd = hn::ShiftLeft<8>(hn::Mul(hn::ShiftRight<8>(x), hn::ShiftRight<8>(y)));
  return hn::BitCast(d, hn::Or(even, odd));
#endif
}

template <Op op, class D, class V>
V combine(D d, V a, V b) {
  if constexpr (op == Op::sum) {
    return hn::Add(a, b);
  } else if constexpr (op == Op::prod && sizeof(hn::TFromD<D>) == 1) {
    return multiply_bytes(d, a, b);
  } else if constexpr (op == Op::prod) {
    return hn::Mul(a, b);
  } else if constexpr (op == Op::min) {  // Min and Max treat NaN differently on x86 and Arm
    return hn::IfThenElse(hn::Lt(b, a), b, a);
  } else if constexpr (op == Op::max) {
    return hn::IfThenElse(hn::Lt(a, b), b, a);
  } else if constexpr (op == Op::band) {
    return hn::And(a, b);
  } else if constexpr (op == Op::bor) {
    return hn::Or(a, b);
  } else if constexpr (op == Op::bxor) {
    return hn::Xor(a, b);
  } else {
    constexpr Op bitwise = op == Op::land ? Op::band : (op == Op::lor ? Op::bor : Op::bxor);
    const V one = hn::Set(d, 1);
    return combine<bitwise>(d, hn::IfThenZeroElse(hn::Eq(a, hn::Zero(d)), one),
                            hn::IfThenZeroElse(hn::Eq(b, hn::Zero(d)), one));
  }
}

// A format says how a vector is read from and written to elements of type `Stored`.
template <class T>
struct Plain {
  using Stored = T;
  using Tag = hn::ScalableTag<T>;
  static auto load(const T* from) { return hn::LoadU(Tag(), from); }
  static void store(hn::Vec<Tag> value, T* to) { hn::StoreU(value, Tag(), to); }
};

// 16-bit floats are computed as float and rounded to nearest even. Highway 1.0's own conversions truncate
// bfloat16, and lose infinities of float16 where the processor has no instruction for it.
template <class Conversion>
struct Narrow {
  using Stored = std::uint16_t;
  using Tag = hn::ScalableTag<float>;
  using Halves = hn::Rebind<std::uint16_t, Tag>;
  static auto load(const Stored* from) {
    return hn::BitCast(
        Tag(), Conversion::widen(hn::PromoteTo(hn::RebindToSigned<Tag>(), hn::LoadU(Halves(), from))));
  }
  static void store(hn::Vec<Tag> value, Stored* to) {
    const auto bits = hn::BitCast(hn::RebindToSigned<Tag>(), value);
    const auto sign = hn::And(hn::ShiftRight<16>(bits), hn::Set(hn::RebindToSigned<Tag>(), 0x8000));
    const auto magnitude = Conversion::narrow(hn::And(bits, hn::Set(hn::RebindToSigned<Tag>(), 0x7fffffff)));
    hn::StoreU(hn::DemoteTo(Halves(), hn::Or(sign, magnitude)), Halves(), to);
  }
};

using Words = hn::ScalableTag<std::int32_t>;
using Bits = hn::Vec<Words>;
constexpr std::int32_t float_infinity = 0x7f800000;

Bits constant(std::int32_t value) { return hn::Set(Words(), value); }
auto as_float(Bits bits) { return hn::BitCast(hn::ScalableTag<float>(), bits); }

template <int dropped>
Bits shift_to_nearest_even(Bits bits) {
  const Bits odd = hn::And(hn::ShiftRight<dropped>(bits), constant(1));
  return hn::ShiftRight<dropped>(hn::Add(hn::Add(bits, odd), constant((1 << (dropped - 1)) - 1)));
}

struct Bfloat16 {
  static Bits widen(Bits bits) { return hn::ShiftLeft<16>(bits); }
  static Bits narrow(Bits magnitude) {
    const Bits rounded = shift_to_nearest_even<16>(hn::Min(magnitude, constant(float_infinity)));
    return hn::IfThenElse(hn::Gt(magnitude, constant(float_infinity)), constant(0x7fc0), rounded);
  }
};

struct Float16 {
  static constexpr std::int32_t infinity = 0x7c00;
  static constexpr std::int32_t rebias = (127 - 15) << 23;
  // The last place of 0.5 is float16's smallest subnormal, so adding or subtracting it converts those.
  static constexpr std::int32_t one_half = 0x3f000000;

  static Bits widen(Bits bits) {
    const Bits magnitude = hn::And(bits, constant(0x7fff));
    const Bits shifted = hn::ShiftLeft<13>(magnitude);
    const Bits subnormal = hn::BitCast(
        Words(), hn::Sub(as_float(hn::Or(magnitude, constant(one_half))), as_float(constant(one_half))));
    Bits wide =
        hn::IfThenElse(hn::Lt(magnitude, constant(0x400)), subnormal, hn::Add(shifted, constant(rebias)));
    wide = hn::IfThenElse(hn::Lt(magnitude, constant(infinity)), wide,
                          hn::Or(shifted, constant(float_infinity)));
    return hn::Or(wide, hn::ShiftLeft<16>(hn::Xor(bits, magnitude)));
  }
  static Bits narrow(Bits magnitude) {
    const Bits normal =
        hn::Min(shift_to_nearest_even<13>(hn::Sub(magnitude, constant(rebias))), constant(infinity));
    const Bits subnormal = hn::Sub(
        hn::BitCast(Words(), hn::Add(as_float(magnitude), as_float(constant(one_half)))), constant(one_half));
    const Bits finite = hn::IfThenElse(hn::Lt(magnitude, constant(rebias + (1 << 23))), subnormal, normal);
    return hn::IfThenElse(hn::Gt(magnitude, constant(float_infinity)), constant(0x7e00), finite);
  }
};

template <class Format, Op op>
HWY_INLINE void one_vector(const void* left, const void* right, void* target) {
  using Stored = typename Format::Stored;
  const auto a = Format::load(static_cast<const Stored*>(left));
  const auto b = Format::load(static_cast<const Stored*>(right));
  Format::store(combine<op>(typename Format::Tag(), a, b), static_cast<Stored*>(target));
}

template <class Format, Op op>
HWY_NOINLINE void part_of_a_vector(const std::byte* left, const std::byte* right, std::byte* target,
                                   std::size_t bytes) {
  using Padded = std::array<typename Format::Stored, hn::MaxLanes(typename Format::Tag())>;
  Padded a{};
  Padded b{};
  std::memcpy(a.data(), left, bytes);
  std::memcpy(b.data(), right, bytes);
  one_vector<Format, op>(a.data(), b.data(), a.data());
  std::memcpy(target, a.data(), bytes);
}

template <class Format, Op op>
void kernel(const std::byte* left, const std::byte* right, std::byte* target, std::size_t bytes) {
  constexpr std::size_t element = sizeof(typename Format::Stored);
  const std::size_t stride = hn::Lanes(typename Format::Tag()) * element;
  // malloc aligns to 16 bytes, which would have every other wide store straddle two cache lines.
  const std::size_t to_aligned = -reinterpret_cast<std::uintptr_t>(target) % stride;
  std::size_t at = bytes > 32 * stride && to_aligned % element == 0 ? to_aligned : 0;
  if (at > 0) part_of_a_vector<Format, op>(left, right, target, at);
  for (; at + 2 * stride <= bytes; at += 2 * stride) {
    one_vector<Format, op>(left + at, right + at, target + at);
    one_vector<Format, op>(left + at + stride, right + at + stride, target + at + stride);
  }
  for (; at < bytes; at += stride)
    part_of_a_vector<Format, op>(left + at, right + at, target + at, std::min(stride, bytes - at));
}

template <class Format>
void divide_each(std::span<std::byte> sums, int divisor) {
  using Stored = typename Format::Stored;
  using Tag = typename Format::Tag;
  const auto by = hn::Set(Tag(), static_cast<hn::TFromD<Tag>>(divisor));
  const std::size_t stride = hn::Lanes(Tag()) * sizeof(Stored);
  for (; sums.size() >= stride; sums = sums.subspan(stride)) {
    auto* vector = reinterpret_cast<Stored*>(sums.data());
    Format::store(hn::Div(Format::load(vector), by), vector);
  }
  if (sums.empty()) return;
  std::array<Stored, hn::MaxLanes(Tag())> padded{};
  std::memcpy(padded.data(), sums.data(), sums.size());
  Format::store(hn::Div(Format::load(padded.data()), by), padded.data());
  std::memcpy(sums.data(), padded.data(), sums.size());
}

// The kernel for `wanted`, if it is one of `ops`.
template <class Format, Op... ops>
Kernel among(Op wanted) {
  Kernel found = nullptr;
  ((found = wanted == ops ? kernel<Format, ops> : found), ...);
  return found;
}

template <class Format>
Kernel floating(Op op) {
  return among<Format, Op::sum, Op::prod, Op::min, Op::max>(op);
}

Kernel bitwise(Op op) { return among<Plain<std::uint8_t>, Op::band, Op::bor, Op::bxor>(op); }

// Only comparisons depend on the sign; sums and products wrap.
template <class T>
Kernel integer(Op op) {
  if (op == Op::min || op == Op::max) return among<Plain<T>, Op::min, Op::max>(op);
  if (const Kernel found = bitwise(op)) return found;
  return among<Plain<std::make_unsigned_t<T>>, Op::sum, Op::prod, Op::land, Op::lor, Op::lxor>(op);
}

}  // namespace

Division division_for_target(Type type) {
  switch (type) {
    case Type::float16: return divide_each<Narrow<Float16>>;
    case Type::bfloat16: return divide_each<Narrow<Bfloat16>>;
    case Type::float32:
    case Type::complex_float32: return divide_each<Plain<float>>;
    case Type::float64:
    case Type::complex_float64: return divide_each<Plain<double>>;
    default: return nullptr;
  }
}

Kernel find_for_target(Type type, Op op) {
  switch (type) {
    case Type::byte: return bitwise(op);
    case Type::boolean: return among<Plain<std::uint8_t>, Op::land, Op::lor, Op::lxor>(op);
    case Type::int8: return integer<std::int8_t>(op);
    case Type::int16: return integer<std::int16_t>(op);
    case Type::int32: return integer<std::int32_t>(op);
    case Type::int64: return integer<std::int64_t>(op);
    case Type::uint8: return integer<std::uint8_t>(op);
    case Type::uint16: return integer<std::uint16_t>(op);
    case Type::uint32: return integer<std::uint32_t>(op);
    case Type::uint64: return integer<std::uint64_t>(op);
    case Type::float16: return floating<Narrow<Float16>>(op);
    case Type::bfloat16: return floating<Narrow<Bfloat16>>(op);
    case Type::float32: return floating<Plain<float>>(op);
    case Type::float64: return floating<Plain<double>>(op);
    case Type::complex_float32: return among<Plain<float>, Op::sum>(op);
    case Type::complex_float64: return among<Plain<double>, Op::sum>(op);
    default: return nullptr;
  }
}

}  // namespace sidelane::core::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sidelane::core {

HWY_EXPORT(find_for_target);
HWY_EXPORT(division_for_target);

Division find_vector_division(Type type) { return HWY_DYNAMIC_DISPATCH(division_for_target)(type); }
Kernel find_vector_kernel(Type type, Op op) { return HWY_DYNAMIC_DISPATCH(find_for_target)(type, op); }

}  // namespace sidelane::core
#endif
