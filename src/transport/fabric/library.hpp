// libfabric, loaded on first use: a job on one host does without it.
#pragma once

#include <rdma/fabric.h>

#include <memory>
#include <string_view>

namespace sidelane::core {

// The few functions that libfabric exports. The rest of its API is inline calls through its objects.
struct FabricLibrary {
  decltype(&fi_getinfo) getinfo;
  decltype(&fi_dupinfo) dupinfo;
  decltype(&fi_freeinfo) freeinfo;
  decltype(&fi_fabric) fabric;
  const char* (*strerror)(int);

  static const FabricLibrary& get();
};

// Throws if a libfabric call has failed.
void check_fabric(long result, std::string_view call);

struct CloseFabricObject {
  void operator()(auto* object) const { fi_close(&object->fid); }
  void operator()(fi_info* info) const { FabricLibrary::get().freeinfo(info); }
};
template <class T>
using FabricPtr = std::unique_ptr<T, CloseFabricObject>;

// Held while providers start, which is when they read the environment and install signal handlers. It gives
// them our defaults, and afterwards leaves the program's environment and handlers as they were.
class ProviderStartUp {
 public:
  ProviderStartUp();
  ProviderStartUp(const ProviderStartUp&) = delete;
  ~ProviderStartUp();
};

}  // namespace sidelane::core
