#include "mpi/requests/compare.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/error.hpp"

namespace sidelane::mpi {
namespace {

// Calls `use` with a zero of the type's real part, if it has one, and the number of such parts in an element.
void with_real_part(Type type, const auto& use) {
  const std::size_t parts = type >= Type::complex_float32 ? 2 : 1;
  if (type == Type::float32 || type == Type::complex_float32) use(0.0F, parts);
  if (type == Type::float64 || type == Type::complex_float64) use(0.0, parts);
  if (type == Type::long_double || type == Type::complex_long_double) use(0.0L, parts);
  if (type == Type::float128 || type == Type::complex_float128) use(core::Float128{}, parts);
}

template <class T>
T load(Bytes bytes, std::size_t index) {
  T value;
  std::memcpy(&value, bytes.data() + index * sizeof value, sizeof value);
  return value;
}

template <class T>
std::optional<std::string> compare_reals(Bytes engine, Bytes library, const Reduction& reduction,
                                         std::size_t parts) {
  using Limits = std::numeric_limits<std::conditional_t<sizeof(T) <= sizeof(double), T, long double>>;
  const auto value = [](Bytes bytes, std::size_t index) {
    return static_cast<long double>(load<T>(bytes, index));
  };
  for (std::size_t i = 0; i < engine.size() / sizeof(T); ++i) {
    const long double ours = value(engine, i);
    const long double theirs = value(library, i);
    long double scale = 0;
    if (reduction.op == Op::sum) scale = value(reduction.magnitudes, i);
    if (reduction.op == Op::prod)
      scale = std::abs(theirs) + (parts == 2 ? std::abs(value(library, i ^ 1)) : 0);
    const long double tolerance = 4.0L * reduction.ranks * Limits::epsilon() * scale;
    if (ours == theirs || (std::isnan(ours) && std::isnan(theirs)) || std::abs(ours - theirs) <= tolerance)
      continue;
    return fmt::format("element {} is {} by the engine and {} by the library", i / parts, ours, theirs);
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> compare_bytes(Bytes engine, Bytes library) {
  const auto [ours, theirs] = std::mismatch(engine.begin(), engine.end(), library.begin());
  if (ours == engine.end()) return std::nullopt;
  return fmt::format("byte {} of {} is {:#04x} by the engine and {:#04x} by the library",
                     ours - engine.begin(), engine.size(), std::to_integer<int>(*ours),
                     std::to_integer<int>(*theirs));
}

std::optional<std::string> compare_reduced(Bytes engine, Bytes library, const Reduction& reduction) {
  std::optional<std::string> difference = compare_bytes(engine, library);
  if (!difference) return difference;
  if (reduction.type ==
      Type::long_double_int32) {  // the value has padding, which libraries leave as it falls
    const core::TypeTraits& pair = core::traits(reduction.type);
    for (std::size_t at = 0; at < engine.size(); at += pair.packed) {
      const Bytes ours = engine.subspan(at);
      const Bytes theirs = library.subspan(at);
      if (load<long double>(ours, 0) != load<long double>(theirs, 0) ||
          load<int>(ours.subspan(pair.value_bytes), 0) != load<int>(theirs.subspan(pair.value_bytes), 0)) {
        return fmt::format("element {} differs", at / pair.packed);
      }
    }
    return std::nullopt;
  }
  with_real_part(reduction.type, [&]<class T>(T /*zero*/, std::size_t parts) {
    difference = compare_reals<T>(engine, library, reduction, parts);
  });
  return difference;
}

void take_magnitudes(std::span<std::byte> elements, Type type) {
  with_real_part(type, [&]<class T>(T zero, std::size_t /*parts*/) {
    for (std::size_t i = 0; i < elements.size() / sizeof(T); ++i) {
      const T negated = -load<T>(elements, i);
      if (negated > zero) std::memcpy(elements.data() + i * sizeof(T), &negated, sizeof(T));
    }
  });
}

}  // namespace sidelane::mpi
