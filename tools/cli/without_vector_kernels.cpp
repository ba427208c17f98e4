// The command reduces nothing, so it does without Highway, whose version 1.0.3 times the processor for 5 ms
// when it is loaded. Every rank of every job would wait for that in `sidelane run`.
#include "base/error.hpp"
#include "datatype/kernels.hpp"

namespace sidelane::core {

Kernel find_vector_kernel(Type /*type*/, Op /*op*/) { panic("the command has no kernels"); }
Division find_vector_division(Type /*type*/) { panic("the command has no kernels"); }

}  // namespace sidelane::core
