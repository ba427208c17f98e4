#include "datatype/kernels.hpp"

#include <fenv.h>  // NOLINT(modernize-deprecated-headers): <cfenv> need not declare fegetmode

namespace sidelane::core {
namespace {

// Either the engine's thread or the program's may run a kernel. The program's rounding mode, flush-to-zero
// flag and traps must not decide the result.
void in_default_mode(const auto& compute) {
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
