// Whether the MPI library can reach GPU memory.
#pragma once

namespace sidelane::mpi {

enum class GpuVendor { nvidia, amd, intel };

// `has_runtime` if the process has loaded the vendor's, as a library that can does.
bool library_is_aware_of(GpuVendor vendor, bool has_runtime);

}  // namespace sidelane::mpi
