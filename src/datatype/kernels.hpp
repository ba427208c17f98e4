// Element-wise reductions on packed data.
#pragma once

#include <cstddef>

#include "datatype/types.hpp"

namespace sidelane::core {

// target = left op right. Nothing need be aligned, and `target` may be either operand.
using Kernel = void (*)(const std::byte* left, const std::byte* right, std::byte* target, std::size_t bytes);

// Null if MPI does not define the operation on the type.
Kernel find_kernel(Type type, Op op);

// The two halves of find_kernel().
Kernel find_vector_kernel(Type type, Op op);
Kernel find_scalar_kernel(Type type, Op op);

class Reducer {
 public:
  Reducer() = default;
  Reducer(Type type, Op op) : kernel_(find_kernel(type, op)), floating_(type >= Type::float16) {}

  void operator()(const std::byte* left, const std::byte* right, std::byte* target, std::size_t bytes) const;

 private:
  Kernel kernel_ = nullptr;
  bool floating_ = false;
};

}  // namespace sidelane::core
