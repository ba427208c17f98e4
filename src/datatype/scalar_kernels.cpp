// Kernels for what vector units lack: wide floats, complex products and pairs.
#include <cfloat>
#include <complex>
#include <cstring>

#include "datatype/kernels.hpp"

namespace sidelane::core {
namespace {

template <class T>
T load(const std::byte* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

// An x87 long double has six bytes of padding, which are zeroed so that all ranks hold the same bytes.
template <class T>
void store(T value, std::byte* to) {
  constexpr std::size_t used = std::is_same_v<T, long double> && LDBL_MANT_DIG == 64 ? 10 : sizeof(T);
  std::memcpy(to, &value, used);
  std::memset(to + used, 0, sizeof(T) - used);
}

template <class T, Op op>
void real(const std::byte* left, const std::byte* right, std::byte* target, std::size_t bytes) {
  for (std::size_t at = 0; at < bytes; at += sizeof(T)) {
    const T a = load<T>(left + at);
    const T b = load<T>(right + at);
    if constexpr (op == Op::sum) store<T>(a + b, target + at);
    if constexpr (op == Op::prod) store<T>(a * b, target + at);
    if constexpr (op == Op::min) store<T>(b < a ? b : a, target + at);
    if constexpr (op == Op::max) store<T>(a < b ? b : a, target + at);
  }
}

// C's rule keeps a product with an infinite part infinite, where the plain formula gives NaN. The standard
// complex types follow it. Each part is then infinite or NaN, so long double can stand in for a wider type.
template <class T>
[[gnu::noinline]] std::pair<T, T> product_by_c(T a, T b, T c, T d) {
  using Part = std::conditional_t<sizeof(T) <= sizeof(double), T, long double>;
  const auto number = [](T re, T im) { return std::complex(static_cast<Part>(re), static_cast<Part>(im)); };
  const std::complex<Part> product = number(a, b) * number(c, d);
  return {product.real(), product.imag()};
}

template <class T>
void complex_product(const std::byte* left, const std::byte* right, std::byte* target, std::size_t bytes) {
  for (std::size_t re = 0, im = sizeof(T); re < bytes; re += 2 * sizeof(T), im += 2 * sizeof(T)) {
    const T a = load<T>(left + re);
    const T b = load<T>(left + im);
    const T c = load<T>(right + re);
    const T d = load<T>(right + im);
    std::pair<T, T> product(a * c - b * d, a * d + b * c);
    if (__builtin_isnan(product.first) != 0 && __builtin_isnan(product.second) != 0)
      product = product_by_c(a, b, c, d);
    store<T>(product.first, target + re);
    store<T>(product.second, target + im);
  }
}

// Of equal values, the lower index wins.
template <class Value, class Index, Op op>
void located(const std::byte* left, const std::byte* right, std::byte* target, std::size_t bytes) {
  for (std::size_t at = 0; at < bytes; at += sizeof(Value) + sizeof(Index)) {
    const auto a = load<Value>(left + at);
    const auto b = load<Value>(right + at);
    const auto i = load<Index>(left + at + sizeof(Value));
    const auto j = load<Index>(right + at + sizeof(Value));
    const bool right_wins = (op == Op::minloc ? b < a : a < b) || (a == b && j < i);
    store(right_wins ? b : a, target + at);
    store(right_wins ? j : i, target + at + sizeof(Value));
  }
}

template <class T>
Kernel real_kernel(Op op) {
  switch (op) {
    case Op::sum: return real<T, Op::sum>;
    case Op::prod: return real<T, Op::prod>;
    case Op::min: return real<T, Op::min>;
    case Op::max: return real<T, Op::max>;
    default: return nullptr;
  }
}

template <class T>
Kernel complex_kernel(Op op) {
  if (op == Op::sum) return real<T, Op::sum>;
  return op == Op::prod ? complex_product<T> : nullptr;
}

template <class Value, class Index = std::int32_t>
Kernel pair_kernel(Op op) {
  if (op == Op::minloc) return located<Value, Index, Op::minloc>;
  return op == Op::maxloc ? located<Value, Index, Op::maxloc> : nullptr;
}

template <class T>
void divide_each(std::span<std::byte> sums, int divisor) {
  for (std::size_t at = 0; at < sums.size(); at += sizeof(T))
    store<T>(load<T>(&sums[at]) / divisor, &sums[at]);
}

}  // namespace

Division find_scalar_division(Type type) {
  if (type == Type::long_double || type == Type::complex_long_double) return divide_each<long double>;
  return type == Type::float128 || type == Type::complex_float128 ? divide_each<Float128> : nullptr;
}

Kernel find_scalar_kernel(Type type, Op op) {
  switch (type) {
    case Type::long_double: return real_kernel<long double>(op);
    case Type::float128: return real_kernel<Float128>(op);
    case Type::complex_float32: return complex_kernel<float>(op);
    case Type::complex_float64: return complex_kernel<double>(op);
    case Type::complex_long_double: return complex_kernel<long double>(op);
    case Type::complex_float128: return complex_kernel<Float128>(op);
    case Type::int16_int32: return pair_kernel<std::int16_t>(op);
    case Type::int32_int32: return pair_kernel<std::int32_t>(op);
    case Type::int64_int32: return pair_kernel<std::int64_t>(op);
    case Type::float32_int32: return pair_kernel<float>(op);
    case Type::float64_int32: return pair_kernel<double>(op);
    case Type::long_double_int32: return pair_kernel<long double>(op);
    case Type::float32_float32: return pair_kernel<float, float>(op);
    case Type::float64_float64: return pair_kernel<double, double>(op);
    default: return nullptr;
  }
}

}  // namespace sidelane::core
