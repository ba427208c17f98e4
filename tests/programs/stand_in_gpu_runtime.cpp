// Stands in for CUDA's driver, ROCm's HSA or Level Zero, depending on the name of its file. The memory is
// that of stand_in_gpu_aware.cpp.
#include <cstdint>

// NOLINTBEGIN(*-identifier-naming): the vendors' names
#pragma GCC visibility push(default)
extern "C" {

bool stand_in_owns(std::uintptr_t address);

// Every third time it calls its memory the host's, as the driver does for some from cuMemCreate.
int cuPointerGetAttribute(unsigned* value, int attribute, std::uintptr_t address) {
  constexpr int memory_type = 2;
  static unsigned calls = 0;
  if (attribute != memory_type || !stand_in_owns(address)) return 1;
  *value = ++calls % 3 == 0 ? 1 : 2;
  return 0;
}

int cuMemRetainAllocationHandle(std::uint64_t* /*handle*/, std::uintptr_t address) {
  return stand_in_owns(address) ? 0 : 1;
}
int cuMemRelease(std::uint64_t /*handle*/) { return 0; }

struct hsa_amd_pointer_info_t {
  std::uint32_t size;
  std::uint32_t type;
};

int hsa_amd_pointer_info(std::uintptr_t address, hsa_amd_pointer_info_t* info, void*, void*, void*) {
  if (info->size < sizeof *info) return 1;
  info->type = stand_in_owns(address) ? 1 : 0;
  return 0;
}

struct ze_memory_allocation_properties_t {
  std::uint32_t stype;
  void* next;
  std::uint32_t type;
};

int zeDriverGet(std::uint32_t* count, void** drivers) {
  *count = 1;
  if (drivers != nullptr) *drivers = count;
  return 0;
}

int zeContextCreate(void* driver, const std::uint32_t* description, void** context) {
  *context = driver;
  return *description == 0xd ? 0 : 1;
}

int zeMemGetAllocProperties(void* context, std::uintptr_t address,
                            ze_memory_allocation_properties_t* properties, void**) {
  if (context == nullptr || properties->stype != 0x17) return 1;
  properties->type = stand_in_owns(address) ? 2 : 0;
  return 0;
}

}  // extern "C"
#pragma GCC visibility pop
// NOLINTEND(*-identifier-naming)
