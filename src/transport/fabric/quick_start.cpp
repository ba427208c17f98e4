#include "transport/fabric/quick_start.hpp"

#include <dlfcn.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>

#include "base/host_resources.hpp"

namespace sidelane::core {
namespace {

std::FILE* open_unless_kernel_symbols(const char* path, const char* mode) {
  if (std::string_view(path) != "/proc/kallsyms") return std::fopen(path, mode);
  errno = ENOENT;
  return nullptr;
}

// This code is linked into libraries, into the programs beside the placeholders, and into commands.
ObjectHandle load_placeholder(std::string_view file) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  const std::string& own = own_object().path;
  const fs::path here = fs::canonical(own.empty() ? "/proc/self/exe" : own, ignored).parent_path();
  for (const char* directory : {"sidelane", "../sidelane", SIDELANE_BIN_TO_LIB "/sidelane"}) {
    if (here.empty()) break;
    if (void* loaded = dlopen((here / directory / file).c_str(), RTLD_NOW | RTLD_LOCAL))
      return {loaded, dlclose};
  }
  return {nullptr, dlclose};
}

}  // namespace

std::vector<ObjectHandle> load_psm_placeholders() {
  std::vector<ObjectHandle> placeholders;
  if (!has_file("/dev/ipath*")) placeholders.push_back(load_placeholder("no-psm.so"));
  if (!has_file("/dev/hfi1*")) placeholders.push_back(load_placeholder("no-psm2.so"));
  return placeholders;
}

void skip_kernel_symbols(const void* address_in_libfabric) {
  if (has_file("/dev/infiniband/uverbs*") && has_file("/dev/{nvidiactl,kfd,dri/renderD*,accel/*,neuron*}"))
    return;
  for (const LoadedObject& object : loaded_objects()) {
    if (!object.contains(address_in_libfabric)) continue;
    for (const Import& import : object.imports("fopen"))
      if (import.name == "fopen" || import.name == "fopen64")
        object.redirect(import, reinterpret_cast<void*>(open_unless_kernel_symbols));
  }
}

}  // namespace sidelane::core
