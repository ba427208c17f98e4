#include "datatype/kernels.hpp"

#include <fenv.h>  // NOLINT(modernize-deprecated-headers): <cfenv> need not declare fegetmode

namespace sidelane::core {

Kernel find_kernel(Type type, Op op) {
  const Kernel kernel = find_vector_kernel(type, op);
  return kernel != nullptr ? kernel : find_scalar_kernel(type, op);
}

// Either the engine's thread or the program's may run a kernel. The program's rounding mode, flush-to-zero
// flag and traps must not decide the result.
void Reducer::operator()(const std::byte* left, const std::byte* right, std::byte* target,
                         std::size_t bytes) const {
  femode_t callers{};
  if (floating_) {
    fegetmode(&callers);
    fesetmode(FE_DFL_MODE);
  }
  kernel_(left, right, target, bytes);
  if (floating_) fesetmode(&callers);
}

}  // namespace sidelane::core
