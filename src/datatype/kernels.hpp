// Element-wise reductions on packed data.
#pragma once

#include <cstddef>
#include <span>

#include "datatype/float_mode.hpp"
#include "datatype/types.hpp"

namespace sidelane::core {

// target = left op right. Nothing need be aligned, and `target` may be either operand.
using Kernel = void (*)(const std::byte* left, const std::byte* right, std::byte* target, std::size_t bytes);

// Null if the operation is not defined on the type. An average's is the sum.
Kernel find_kernel(Type type, Op op);

// The two halves of find_kernel().
Kernel find_vector_kernel(Type type, Op op);
Kernel find_scalar_kernel(Type type, Op op);

// Turns sums of a floating-point type into averages.
void divide(Type type, std::span<std::byte> sums, int divisor);

// The two halves of divide(); null for the other's types.
using Division = void (*)(std::span<std::byte> sums, int divisor);
Division find_vector_division(Type type);
Division find_scalar_division(Type type);

class Reducer {
 public:
  Reducer() = default;
  Reducer(Type type, Op op, FloatMode callers = {})
      : mode(callers), kernel_(find_kernel(type, op)), floating_(type >= Type::float16) {}

  void operator()(const std::byte* left, const std::byte* right, std::byte* target, std::size_t bytes) const;

  FloatMode mode{};

 private:
  Kernel kernel_ = nullptr;
  bool floating_ = false;
};

}  // namespace sidelane::core
