// The types and numbers are those of cuda.h, hsa_ext_amd.h and ze_api.h. In all three, 0 means success, and
// a query fails before the run time is initialised.
#include "mpi/objects/gpu_runtimes.hpp"

#include <dlfcn.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

namespace sidelane::mpi {
namespace {

template <class... Parameters>
auto gpu_function(void* library, const char* name) {
  return reinterpret_cast<int (*)(Parameters...)>(dlsym(library, name));
}

// For an address that a run time does not know, though it may be that run time's.
bool is_unreadable(void* address) {
  char byte = 0;
  const iovec to{&byte, 1};
  const iovec from{address, 1};
  return process_vm_readv(getpid(), &to, 1, &from, 1, 0) < 0 && errno == EFAULT;
}

PointerQuery bind_cuda(void* library) {
  const auto get = gpu_function<void*, int, std::uint64_t>(library, "cuPointerGetAttribute");
  const auto retain = gpu_function<std::uint64_t*, void*>(library, "cuMemRetainAllocationHandle");
  const auto release = gpu_function<std::uint64_t>(library, "cuMemRelease");
  if (get == nullptr) return {};
  return [=](void* address) {
    constexpr int memory_type = 2;
    constexpr int memory_pool = 17;
    constexpr unsigned host = 1;
    const auto number = reinterpret_cast<std::uintptr_t>(address);
    unsigned type = 0;
    if (get(&type, memory_type, number) != 0) return false;
    if (type != host) return type > host;
    // Memory from a pool or from cuMemCreate may be called the host's, and yet be mapped only for a device.
    void* pool = nullptr;
    if (get(&pool, memory_pool, number) == 0 && pool != nullptr) return true;
    std::uint64_t allocation = 0;
    if (retain == nullptr || release == nullptr || retain(&allocation, address) != 0) return false;
    release(allocation);
    return true;
  };
}

// HIP and OpenMP both allocate through HSA. Asking HIP would initialise it, and change its last error.
PointerQuery bind_rocm(void* library) {
  struct PointerInfo {
    std::uint32_t size = sizeof(PointerInfo);
    std::uint32_t type = 0;
    std::array<std::uint64_t, 4> others{};
    std::uint64_t owner = 0;
  };
  const auto get = gpu_function<void*, PointerInfo*, void*, void*, void*>(library, "hsa_amd_pointer_info");
  const auto describe_agent = gpu_function<std::uint64_t, int, int*>(library, "hsa_agent_get_info");
  if (get == nullptr) return {};
  return [=](void* address) {
    constexpr std::uint32_t unknown = 0;
    constexpr std::uint32_t from_a_pool = 1;
    constexpr std::uint32_t locked_host_memory = 2;
    constexpr int kind_of_device = 17;
    constexpr int processor = 0;
    PointerInfo info;
    if (get(address, &info, nullptr, nullptr, nullptr) != 0) return false;
    if (info.type == unknown) return is_unreadable(address);  // older versions say so of hipMemMap's
    int kind = -1;
    if (info.type == from_a_pool && describe_agent != nullptr)
      describe_agent(info.owner, kind_of_device, &kind);
    return info.type != locked_host_memory && kind != processor;
  };
}

// A query needs a context. Intel's driver answers for the allocations of other contexts, but need not.
class LevelZero {
 public:
  explicit LevelZero(void* library)
      : get_drivers_(gpu_function<std::uint32_t*, void**>(library, "zeDriverGet")),
        create_context_(gpu_function<void*, const ContextDescription*, void**>(library, "zeContextCreate")),
        get_properties_(gpu_function<void*, void*, Properties*, void**>(library, "zeMemGetAllocProperties")) {
  }

  [[nodiscard]] bool is_complete() const {
    return get_drivers_ != nullptr && create_context_ != nullptr && get_properties_ != nullptr;
  }

  bool owns(void* address) {
    constexpr std::uint32_t unknown = 0;
    constexpr std::uint32_t device = 2;
    constexpr std::uint32_t shared = 3;
    const std::lock_guard lock(mutex_);
    if (contexts_.empty()) create_contexts();
    for (void* context : contexts_) {
      Properties properties;
      if (get_properties_(context, address, &properties, nullptr) == 0 && properties.type != unknown)
        return properties.type == device || properties.type == shared;
    }
    return !contexts_.empty() && is_unreadable(address);
  }

 private:
  struct ContextDescription {
    std::uint32_t structure = 0xd;
    void* next = nullptr;
    std::uint32_t flags = 0;
  };
  struct Properties {
    std::uint32_t structure = 0x17;
    void* next = nullptr;
    std::uint32_t type = 0;
    std::uint64_t id = 0;
    std::size_t page_size = 0;
  };

  void create_contexts() {
    std::uint32_t count = 0;
    if (get_drivers_(&count, nullptr) != 0 || count == 0) return;
    std::vector<void*> drivers(count);
    if (get_drivers_(&count, drivers.data()) != 0) return;
    for (void* driver : drivers) {
      const ContextDescription description;
      void* context = nullptr;
      if (create_context_(driver, &description, &context) == 0) contexts_.push_back(context);
    }
  }

  int (*get_drivers_)(std::uint32_t*, void**);
  int (*create_context_)(void*, const ContextDescription*, void**);
  int (*get_properties_)(void*, void*, Properties*, void**);
  std::mutex mutex_;
  std::vector<void*> contexts_;
};

PointerQuery bind_level_zero(void* library) {
  const auto runtime = std::make_shared<LevelZero>(library);
  if (!runtime->is_complete()) return {};
  return [runtime](void* address) { return runtime->owns(address); };
}

}  // namespace

constinit const std::array<GpuRuntime, 3> gpu_runtimes{{
    {GpuVendor::nvidia, "CUDA", "libcuda.so", "/dev/{nvidiactl,dxg}", bind_cuda},
    {GpuVendor::amd, "ROCm", "libhsa-runtime64.so", "/dev/kfd", bind_rocm},
    {GpuVendor::intel, "Level Zero", "libze_loader.so", "/sys/bus/pci/drivers/{i915,xe}/*:*",
     bind_level_zero},
}};

}  // namespace sidelane::mpi
