// The program and the shared objects that this process has loaded.
#pragma once

#include <link.h>

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace sidelane::core {

// A slot through which an object reaches a symbol that it does not define.
struct Import {
  std::string_view name;  // ends with a null character
  void** slot;
  bool is_weak;
};

struct LoadedObject {
  std::string path;  // empty for the program
  std::uintptr_t base;
  std::span<const ElfW(Phdr)> segments;

  [[nodiscard]] std::string_view file_name() const {
    return std::string_view(path).substr(path.rfind('/') + 1);
  }
  [[nodiscard]] bool contains(const void* address) const;
  // Whether its constants include this string.
  [[nodiscard]] bool has_string(const std::string& text) const;
  // Null unless the object itself exports it.
  [[nodiscard]] void* definition(const std::string& name) const;
  [[nodiscard]] std::vector<Import> imports(std::string_view prefix) const;
  // False if the slot cannot be written.
  bool redirect(const Import& import, void* function) const;
};

// In the order of loading.
std::vector<LoadedObject> loaded_objects();
// The one that holds this copy of Sidelane's code.
const LoadedObject& own_object();
// Grows whenever an object is loaded. It takes the loader's lock.
std::uint64_t load_count();

// Keeps an object loaded. Null if it is not; this never loads one.
using ObjectHandle = std::unique_ptr<void, int (*)(void*)>;
ObjectHandle open_if_loaded(const std::string& name);

}  // namespace sidelane::core
