#include "datatype/kernels.hpp"

#include <fenv.h>  // NOLINT(modernize-deprecated-headers): <cfenv> need not declare fegetmode

namespace sidelane::core {
namespace {

// For x86, the control words of the x87 and of SSE, without the latter's status flags.
bool is_default_mode() {
  femode_t mode{};
  fegetmode(&mode);
#if defined(__x86_64__)
  return mode.__control_word == 0x37f && (mode.__mxcsr & ~0x3fU) == 0x1f80;
#else
  return mode == femode_t{};
#endif
}

// Either the engine's thread or the program's may run a kernel. The program's rounding mode, flush-to-zero
// flag and traps must not decide the result.
void in_default_mode(const auto& compute) {
  if (is_default_mode()) return compute();  // setting the mode costs more than a small sum
  femode_t callers{};
  fegetmode(&callers);
  fesetmode(FE_DFL_MODE);
  compute();
  fesetmode(&callers);
}

}  // namespace

Kernel find_kernel(Type type, Op op) {
  if (op == Op::avg && is_floating(type)) op = Op::sum;
  const Kernel kernel = find_vector_kernel(type, op);
  return kernel != nullptr ? kernel : find_scalar_kernel(type, op);
}

void divide(Type type, std::span<std::byte> sums, int divisor) {
  const Division vector = find_vector_division(type);
  in_default_mode([&] { (vector != nullptr ? vector : find_scalar_division(type))(sums, divisor); });
}

void Reducer::operator()(const std::byte* left, const std::byte* right, std::byte* target,
                         std::size_t bytes) const {
  const auto compute = [&] { kernel_(left, right, target, bytes); };
  floating_ ? in_default_mode(compute) : compute();
}

}  // namespace sidelane::core
