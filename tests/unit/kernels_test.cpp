#include "datatype/kernels.hpp"

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <cfenv>
#include <cmath>
#include <numeric>
#include <random>

#include "base/copy.hpp"

namespace sidelane::test {
namespace {

template <class T>
std::vector<T> reduced(Type type, Op op, const std::vector<T>& left, const std::vector<T>& right,
                       std::size_t offset = 1) {
  // Off alignment, in place, and with a guard behind.
  const std::size_t bytes = left.size() * sizeof(T);
  std::vector<std::byte> work(offset + bytes + 1, std::byte{0x5a});
  std::byte* const start = &work[offset];
  std::copy_n(reinterpret_cast<const std::byte*>(left.data()), bytes, start);
  core::Reducer(type, op)(start, reinterpret_cast<const std::byte*>(right.data()), start, bytes);
  EXPECT_EQ(work.back(), std::byte{0x5a});
  std::vector<T> result(left.size());
  std::copy_n(start, bytes, reinterpret_cast<std::byte*>(result.data()));
  return result;
}

class Kernels : public testing::TestWithParam<std::int64_t> {
 protected:
  void SetUp() override { hwy::SetSupportedTargetsForTest(GetParam()); }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }

  template <class T>
  void check(Type type, Op op, const auto& draw, const auto& expected) {
    for (const std::size_t count : {0, 1, 7, 64, 199, 2200}) {
      std::vector<T> left(count);
      std::vector<T> right(count);
      std::vector<T> wanted(count);
      for (std::size_t i = 0; i < count; ++i) {
        left[i] = draw();
        right[i] = draw();
        wanted[i] = static_cast<T>(expected(left[i], right[i]));
      }
      for (const std::size_t offset : {1, 8}) {
        EXPECT_TRUE(reduced(type, op, left, right, offset) == wanted)
            << core::traits(type).name << " " << core::name(op) << " " << count << " at " << offset;
      }
    }
  }

  template <class T>
  void check_order(Type type, const auto& draw) {
    check<T>(type, Op::min, draw, [](T a, T b) { return std::min(a, b); });
    check<T>(type, Op::max, draw, [](T a, T b) { return std::max(a, b); });
  }

  template <class T>
  void check_integer(Type type) {
    using Wide = std::uint64_t;
    const auto draw = [&] { return static_cast<T>(random_() % 3 == 0 ? 0 : random_()); };
    check_order<T>(type, draw);
    check<T>(type, Op::sum, draw, std::plus<Wide>());
    check<T>(type, Op::prod, draw, std::multiplies<Wide>());
    check<T>(type, Op::band, draw, std::bit_and<Wide>());
    check<T>(type, Op::bor, draw, std::bit_or<Wide>());
    check<T>(type, Op::bxor, draw, std::bit_xor<Wide>());
    check<T>(type, Op::land, draw, std::logical_and());
    check<T>(type, Op::lor, draw, std::logical_or());
    check<T>(type, Op::lxor, draw, std::not_equal_to<bool>());
  }

  template <class T>
  void check_floating(Type real, Type complex) {
    const auto draw = [&] { return static_cast<T>(static_cast<int>(random_() % 2001) - 1000) / 8; };
    check_order<T>(real, draw);
    check<T>(real, Op::sum, draw, std::plus());
    check<T>(real, Op::prod, draw, std::multiplies());
    using Pair = std::array<T, 2>;
    const auto draw_pair = [&] { return Pair{draw(), draw()}; };
    check<Pair>(complex, Op::sum, draw_pair, [](Pair a, Pair b) { return Pair{a[0] + b[0], a[1] + b[1]}; });
    check<Pair>(complex, Op::prod, draw_pair, [](Pair a, Pair b) {
      return Pair{a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]};
    });
  }

 private:
  std::mt19937_64 random_{1};
};

TEST_P(Kernels, Integers) {
  check_integer<std::int8_t>(Type::int8);
  check_integer<std::int16_t>(Type::int16);
  check_integer<std::int32_t>(Type::int32);
  check_integer<std::int64_t>(Type::int64);
  check_integer<std::uint8_t>(Type::uint8);
  check_integer<std::uint16_t>(Type::uint16);
  check_integer<std::uint32_t>(Type::uint32);
  check_integer<std::uint64_t>(Type::uint64);
}

TEST_P(Kernels, RealsAndComplexNumbers) {
  check_floating<float>(Type::float32, Type::complex_float32);
  check_floating<double>(Type::float64, Type::complex_float64);
  check_floating<long double>(Type::long_double, Type::complex_long_double);
  check_floating<core::Float128>(Type::float128, Type::complex_float128);
}

// A 16-bit format by its definition.
struct Format {
  Type type;
  int fraction_bits;

  [[nodiscard]] int bias() const { return (1 << (14 - fraction_bits)) - 1; }
  [[nodiscard]] double value(std::uint16_t bits) const {
    const int exponent = (bits & 0x7fff) >> fraction_bits;
    const int fraction = bits & ((1 << fraction_bits) - 1);
    double magnitude = std::ldexp(fraction + (exponent > 0 ? 1 << fraction_bits : 0),
                                  std::max(exponent, 1) - bias() - fraction_bits);
    if (exponent == 2 * bias() + 1) magnitude = fraction == 0 ? INFINITY : NAN;
    return bits >= 0x8000 ? -magnitude : magnitude;
  }
  [[nodiscard]] double rounded(double exact) const {
    if (exact == 0 || !std::isfinite(exact)) return exact;
    const double step = std::ldexp(1, std::max(std::ilogb(exact), 1 - bias()) - fraction_bits);
    const double nearest = std::nearbyint(exact / step) * step;
    return std::abs(nearest) >= std::ldexp(2, bias()) ? exact * INFINITY : nearest;
  }
};

TEST_P(Kernels, SixteenBitFloatsRoundToNearestEven) {
  std::vector<std::uint16_t> all(65536);
  std::iota(all.begin(), all.end(), 0);
  std::vector<std::uint16_t> others = all;
  std::shuffle(others.begin(), others.end(), std::mt19937(2));
  for (const Format format : {Format{Type::float16, 10}, Format{Type::bfloat16, 7}}) {
    for (const Op op : {Op::sum, Op::prod, Op::min, Op::max}) {
      const std::vector<std::uint16_t> result = reduced(format.type, op, all, others);
      for (std::size_t i = 0; i < all.size(); ++i) {
        const double a = format.value(all[i]);
        const double b = format.value(others[i]);
        const double wanted =
            format.rounded(std::array{a + b, a * b, std::min(a, b), std::max(a, b)}.at(static_cast<int>(op)));
        const double got = format.value(result[i]);
        ASSERT_TRUE(got == wanted || (std::isnan(got) && std::isnan(wanted)))
            << a << " " << core::name(op) << " " << b << " gave " << got;
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(InstructionSets, Kernels, testing::ValuesIn(hwy::SupportedAndGeneratedTargets()),
                         [](const auto& target) { return hwy::TargetName(target.param); });

TEST(Reductions, AreDefinedExactlyWhereMpiDefinesThem) {
  for (int type = 0; type < std::ssize(core::type_traits); ++type) {
    std::string_view allowed = "minloc maxloc ";
    if (type <= SIDELANE_COMPLEX_FLOAT128) allowed = "sum prod ";
    if (type <= SIDELANE_FLOAT128) allowed = "sum prod min max ";
    if (type <= SIDELANE_UINT64) allowed = "sum prod min max land lor lxor band bor bxor ";
    if (type == SIDELANE_BOOL) allowed = "land lor lxor ";
    if (type == SIDELANE_BYTE) allowed = "band bor bxor ";
    std::string found;
    for (int op = 0; op < std::ssize(core::op_names); ++op) {
      if (core::find_kernel(Type{type}, Op{op}) != nullptr) found.append(core::name(Op{op})).append(" ");
    }
    EXPECT_EQ(found, allowed) << core::traits(Type{type}).name;
  }
}

TEST(Reductions, KeepAComplexProductInfiniteAsCDoes) {
  const auto check = [&]<class T>(Type type, T infinity) {
    const std::vector<T> product = reduced<T>(type, Op::prod, {infinity, infinity, 1, 2}, {1, 0, 3, 4});
    EXPECT_TRUE(product == std::vector<T>({infinity, infinity, -5, 10})) << core::traits(type).name;
  };
  check(Type::complex_float32, HUGE_VALF);
  check(Type::complex_float64, HUGE_VAL);
  check(Type::complex_long_double, HUGE_VALL);
  check(Type::complex_float128, static_cast<core::Float128>(HUGE_VAL));
}

TEST(Reductions, RoundAsTheCallerDidAndKeepTheirOwnThreadsMode) {
  const auto sum_in = [](int callers_mode, double left, double right) {
    std::fesetround(callers_mode);
    const core::Reducer reducer(Type::float64, Op::sum, core::current_float_mode());
    std::fesetround(FE_TOWARDZERO);
    auto* const bytes = reinterpret_cast<std::byte*>(&left);
    reducer(bytes, reinterpret_cast<const std::byte*>(&right), bytes, sizeof left);
    EXPECT_EQ(std::fegetround(), FE_TOWARDZERO);
    std::fesetround(FE_TONEAREST);
    return left;
  };
  EXPECT_EQ(sum_in(FE_UPWARD, 1, 1e-30), std::nextafter(1.0, 2.0));
  EXPECT_EQ(sum_in(FE_DOWNWARD, -1, -1e-30), std::nextafter(-1.0, -2.0));
  EXPECT_EQ(sum_in(FE_TOWARDZERO, 1, -1e-30), std::nextafter(1.0, 0.0));
  EXPECT_EQ(sum_in(FE_TONEAREST, 1, -1e-30), 1.0);
}

TEST(Copies, MoveTheirBytesAndNoOthersAtEveryDistanceWithinAPage) {
  constexpr std::size_t apart = std::size_t{4} * 4096;
  std::vector<std::byte> original(3 * apart);
  for (std::size_t i = 0; i < original.size(); ++i) original[i] = static_cast<std::byte>(i % 251);
  for (const std::size_t bytes : {0, 2048, 2049, 4096, 9001}) {
    for (std::size_t target = apart - 2; target < apart + 34; ++target) {
      std::vector<std::byte> memory = original;
      std::vector<std::byte> expected = original;
      core::copy_bytes(&memory[target], memory.data(), bytes);
      std::copy_n(original.data(), bytes, &expected[target]);
      EXPECT_TRUE(memory == expected) << bytes << " bytes to " << target;
    }
  }
}

}  // namespace
}  // namespace sidelane::test
