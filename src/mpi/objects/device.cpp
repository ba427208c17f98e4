#include "mpi/objects/device.hpp"

#include <dlfcn.h>

#include <atomic>

#include "mpi/interpose/loaded_objects.hpp"

namespace sidelane::mpi {
namespace {

// From cuda.h: cuPointerGetAttribute, CU_POINTER_ATTRIBUTE_MEMORY_TYPE and CU_MEMORYTYPE_HOST.
using GetAttribute = int (*)(void* value, int attribute, std::uint64_t pointer);
constexpr int memory_type = 2;
constexpr unsigned host_memory = 1;

std::atomic<GetAttribute> get_attribute = nullptr;

}  // namespace

void look_for_device_driver() {
  for (const LoadedObject& object : loaded_objects()) {
    if (has_device_driver() || !object.file_name().starts_with("libcuda.so")) continue;
    // It stays open, since we keep a pointer into it.
    if (void* driver = open_if_loaded(object.path).release()) {
      get_attribute = reinterpret_cast<GetAttribute>(dlsym(driver, "cuPointerGetAttribute"));
    }
  }
}

bool has_device_driver() { return get_attribute.load(std::memory_order_acquire) != nullptr; }

// The call fails for memory that the driver does not know, and before cuInit.
bool is_device_memory(std::int64_t address) {
  const GetAttribute query = get_attribute.load(std::memory_order_acquire);
  unsigned type = 0;
  return query != nullptr && query(&type, memory_type, static_cast<std::uint64_t>(address)) == 0 &&
         type > host_memory;
}

}  // namespace sidelane::mpi
