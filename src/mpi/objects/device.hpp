// Recognises GPU memory, which the engine must not touch.
#pragma once

#include <cstdint>

namespace sidelane::mpi {

// Looks for a CUDA driver that the process has loaded. Sidelane never loads one itself.
void look_for_device_driver();

bool has_device_driver();
bool is_device_memory(std::int64_t address);

}  // namespace sidelane::mpi
