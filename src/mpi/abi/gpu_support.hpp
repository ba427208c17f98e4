// Whether the MPI library can reach GPU memory.
#pragma once

namespace sidelane::mpi {

enum class GpuVendor { nvidia, amd, intel };

bool library_is_aware_of(GpuVendor vendor);

}  // namespace sidelane::mpi
