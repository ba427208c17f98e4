#include "mpi/interpose/loaded_objects.hpp"

#include <dlfcn.h>

namespace sidelane::mpi {

std::vector<LoadedObject> loaded_objects() {
  std::vector<LoadedObject> objects;
  const auto add = [](dl_phdr_info* info, std::size_t /*size*/, void* list) {
    static_cast<decltype(objects)*>(list)->push_back(
        {info->dlpi_name, info->dlpi_addr, {info->dlpi_phdr, info->dlpi_phnum}});
    return 0;
  };
  dl_iterate_phdr(add, &objects);
  return objects;
}

std::uint64_t load_count() {
  std::uint64_t count = 0;
  const auto read = [](dl_phdr_info* info, std::size_t /*size*/, void* result) {
    *static_cast<std::uint64_t*>(result) = info->dlpi_adds;
    return 1;
  };
  dl_iterate_phdr(read, &count);
  return count;
}

ObjectHandle open_if_loaded(const std::string& name) {
  return {dlopen(name.c_str(), RTLD_LAZY | RTLD_NOLOAD), dlclose};
}

}  // namespace sidelane::mpi
