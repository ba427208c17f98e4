#include "datatype/float_mode.hpp"

#include <fpu_control.h>

#include <algorithm>
#include <array>
#include <cfenv>

namespace sidelane::core {
namespace {

#if defined(__x86_64__)
// SSE's control word without its status flags, and above it that of the x87, which computes long doubles.
constexpr std::uint64_t sse_status = 0x3f;

std::uint64_t read_control() {
  fpu_control_t x87 = 0;
  _FPU_GETCW(x87);
  return (__builtin_ia32_stmxcsr() & ~sse_status) | std::uint64_t{x87} << 32;
}

void write_control(std::uint64_t control) {
  const auto x87 = static_cast<fpu_control_t>(control >> 32);
  if ((x87 & 0x3f) != 0x3f)
    asm volatile("fnclex");  // a flag that is set would trap as soon as it is unmasked
  _FPU_SETCW(x87);
  __builtin_ia32_ldmxcsr((__builtin_ia32_stmxcsr() & sse_status) | static_cast<std::uint32_t>(control));
}

unsigned mode_of(std::uint64_t control) { return (control >> 13 & 7) | (control >> 6 & 1) << 3; }

std::uint64_t control_of(unsigned mode) {
  return 0x1f80 | (mode & 7) << 13 | (mode >> 3 & 1) << 6 | std::uint64_t{0x37f | (mode & 3) << 10} << 32;
}
#elif defined(__aarch64__)
// Its directions are nearest, up, down and toward zero, and one flag flushes both results and operands.
constexpr std::array<unsigned, 4> other_order{0, 2, 1, 3};

std::uint64_t read_control() { return __builtin_aarch64_get_fpcr(); }
void write_control(std::uint64_t control) { __builtin_aarch64_set_fpcr(control); }
unsigned mode_of(std::uint64_t control) { return other_order[control >> 22 & 3] | (control >> 24 & 1) * 12; }
std::uint64_t control_of(unsigned mode) { return other_order[mode & 3] << 22 | (mode >= 4 ? 1U << 24 : 0); }
#else
constexpr std::array<unsigned, 4> directions{FE_TONEAREST, FE_DOWNWARD, FE_UPWARD, FE_TOWARDZERO};

std::uint64_t read_control() { return std::fegetround(); }
void write_control(std::uint64_t control) { std::fesetround(static_cast<int>(control)); }
unsigned mode_of(std::uint64_t control) {
  return std::ranges::find(directions, control) - directions.begin();
}
std::uint64_t control_of(unsigned mode) { return directions[mode & 3]; }
#endif

}  // namespace

FloatMode current_float_mode() { return static_cast<FloatMode>(mode_of(read_control())); }

// Setting the mode costs more than a small sum.
FloatModeScope::FloatModeScope(FloatMode mode) : before_(read_control()) {
  const std::uint64_t wanted =
      control_of(mode == FloatMode::of_this_thread ? mode_of(before_) : static_cast<unsigned>(mode));
  has_changed_ = wanted != before_;
  if (has_changed_) write_control(wanted);
}

FloatModeScope::~FloatModeScope() {
  if (has_changed_) write_control(before_);
}

}  // namespace sidelane::core
