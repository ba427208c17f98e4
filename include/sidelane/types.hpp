// Element types, reduction operations and errors of the C++ API.
#pragma once

#include <sidelane/sidelane.h>

#include <cstdint>
#include <stdexcept>
#include <string>

namespace sidelane {

enum class Type {
  byte = SIDELANE_BYTE,
  boolean = SIDELANE_BOOL,
  int8 = SIDELANE_INT8,
  int16 = SIDELANE_INT16,
  int32 = SIDELANE_INT32,
  int64 = SIDELANE_INT64,
  uint8 = SIDELANE_UINT8,
  uint16 = SIDELANE_UINT16,
  uint32 = SIDELANE_UINT32,
  uint64 = SIDELANE_UINT64,
  float16 = SIDELANE_FLOAT16,
  bfloat16 = SIDELANE_BFLOAT16,
  float32 = SIDELANE_FLOAT,
  float64 = SIDELANE_DOUBLE,
  long_double = SIDELANE_LONG_DOUBLE,
  float128 = SIDELANE_FLOAT128,
  complex_float32 = SIDELANE_COMPLEX_FLOAT,
  complex_float64 = SIDELANE_COMPLEX_DOUBLE,
  complex_long_double = SIDELANE_COMPLEX_LONG_DOUBLE,
  complex_float128 = SIDELANE_COMPLEX_FLOAT128,
  int16_int32 = SIDELANE_INT16_INT32,
  int32_int32 = SIDELANE_INT32_INT32,
  int64_int32 = SIDELANE_INT64_INT32,
  float32_int32 = SIDELANE_FLOAT_INT32,
  float64_int32 = SIDELANE_DOUBLE_INT32,
  long_double_int32 = SIDELANE_LONG_DOUBLE_INT32,
  float32_float32 = SIDELANE_FLOAT_FLOAT,
  float64_float64 = SIDELANE_DOUBLE_DOUBLE,
};

enum class Op {
  sum = SIDELANE_SUM,
  prod = SIDELANE_PROD,
  min = SIDELANE_MIN,
  max = SIDELANE_MAX,
  land = SIDELANE_LAND,
  lor = SIDELANE_LOR,
  lxor = SIDELANE_LXOR,
  band = SIDELANE_BAND,
  bor = SIDELANE_BOR,
  bxor = SIDELANE_BXOR,
  minloc = SIDELANE_MINLOC,
  maxloc = SIDELANE_MAXLOC,
  avg = SIDELANE_AVG,
};

// The element of Op::minloc and Op::maxloc.
template <class Value, class Index = std::int32_t>
struct Located {
  Value value;
  Index index;
};

class Error : public std::runtime_error {
 public:
  Error(sidelane_status status, const std::string& message) : std::runtime_error(message), status_(status) {}
  [[nodiscard]] sidelane_status status() const noexcept { return status_; }

 private:
  sidelane_status status_;
};

}  // namespace sidelane
