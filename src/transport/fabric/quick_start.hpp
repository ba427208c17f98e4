// Spares libfabric's start-up the work for devices that this host lacks, which is nearly all of its 0.4 s.
// Running it beside MPI_Init would not do: it holds the loader's lock, and our defaults in the environment
// would reach an MPI library that uses libfabric itself.
#pragma once

#include <vector>

#include "base/loaded_objects.hpp"

namespace sidelane::core {

// Distributions link libfabric with the PSM and PSM2 libraries, each of which times the processor for 0.1 s
// when it is loaded. Where their devices are missing, this loads placeholders with the same sonames.
std::vector<ObjectHandle> load_psm_placeholders();

// The verbs provider reads all of /proc/kallsyms twice, to learn whether RDMA can reach GPU memory. Unless
// the host has both kinds of device, libfabric is told that the file is missing.
void skip_kernel_symbols(const void* address_in_libfabric);

}  // namespace sidelane::core
