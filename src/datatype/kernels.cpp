#include "datatype/kernels.hpp"

namespace sidelane::core {

Kernel find_kernel(Type type, Op op) {
  if (op == Op::avg && is_floating(type)) op = Op::sum;
  const Kernel kernel = find_vector_kernel(type, op);
  return kernel != nullptr ? kernel : find_scalar_kernel(type, op);
}

void divide(Type type, std::span<std::byte> sums, int divisor) {
  const Division vector = find_vector_division(type);
  const FloatModeScope to_nearest({});
  (vector != nullptr ? vector : find_scalar_division(type))(sums, divisor);
}

void Reducer::operator()(const std::byte* left, const std::byte* right, std::byte* target,
                         std::size_t bytes) const {
  if (!floating_) return kernel_(left, right, target, bytes);
  const FloatModeScope scope(mode);
  kernel_(left, right, target, bytes);
}

}  // namespace sidelane::core
