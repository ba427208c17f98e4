// The shared objects that this process has loaded.
#pragma once

#include <link.h>

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace sidelane::mpi {

struct LoadedObject {
  std::string path;
  std::uintptr_t base;
  std::span<const ElfW(Phdr)> segments;

  [[nodiscard]] std::string_view file_name() const {
    return std::string_view(path).substr(path.rfind('/') + 1);
  }
};

std::vector<LoadedObject> loaded_objects();
// Grows whenever an object is loaded. Cheap enough for every collective.
std::uint64_t load_count();

// Keeps an object loaded. Null if it is not; this never loads one.
using ObjectHandle = std::unique_ptr<void, int (*)(void*)>;
ObjectHandle open_if_loaded(const std::string& name);

}  // namespace sidelane::mpi
