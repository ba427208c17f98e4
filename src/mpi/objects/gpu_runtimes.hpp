// Asks the GPU run times about an address. Sidelane never loads or initialises one.
#pragma once

#include <array>
#include <functional>

#include "mpi/abi/gpu_support.hpp"

namespace sidelane::mpi {

// Whether an address is the device's. Any thread may call it.
using PointerQuery = std::function<bool(void*)>;

struct GpuRuntime {
  GpuVendor vendor;
  const char* name;
  const char* file;          // the start of its library's name
  const char* device_files;  // a pattern
  // Empty if the library lacks the functions.
  PointerQuery (*bind)(void* library);
};

extern const std::array<GpuRuntime, 3> gpu_runtimes;

}  // namespace sidelane::mpi
