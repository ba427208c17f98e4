#include "base/loaded_objects.hpp"

#include <dlfcn.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "base/system.hpp"

namespace sidelane::core {
namespace {

template <class T>
T* at_address(std::uintptr_t address) {
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
}

const ElfW(Phdr) * find_segment(const LoadedObject& object, std::uint32_t type) {
  const auto found = std::find_if(object.segments.begin(), object.segments.end(),
                                  [&](const auto& s) { return s.p_type == type; });
  return found == object.segments.end() ? nullptr : &*found;
}

// Zero if there is no such entry.
std::uintptr_t dynamic_value(const LoadedObject& object, int tag) {
  const ElfW(Phdr)* dynamic = find_segment(object, PT_DYNAMIC);
  if (dynamic == nullptr) return 0;
  const auto* entry = at_address<const ElfW(Dyn)>(object.base + dynamic->p_vaddr);
  while (entry->d_tag != DT_NULL && entry->d_tag != tag) ++entry;
  return entry->d_tag == DT_NULL ? 0 : entry->d_un.d_val;
}

// The loader makes these addresses absolute on most architectures, but not on all.
template <class T>
const T* dynamic_table(const LoadedObject& object, int tag) {
  const std::uintptr_t address = dynamic_value(object, tag);
  return at_address<const T>(address < object.base ? object.base + address : address);
}

}  // namespace

bool LoadedObject::contains(const void* address) const {
  return std::any_of(segments.begin(), segments.end(), [&](const ElfW(Phdr) & segment) {
    return segment.p_type == PT_LOAD &&
           reinterpret_cast<std::uintptr_t>(address) - base - segment.p_vaddr < segment.p_memsz;
  });
}

// A plain loop, since a sanitizer's memmem would object to the gaps between the constants.
[[gnu::no_sanitize_address]] bool LoadedObject::has_string(const std::string& text) const {
  const char* wanted = text.c_str();
  const std::size_t length = text.size() + 1;
  for (const ElfW(Phdr) & segment : segments) {
    if (segment.p_type != PT_LOAD || (segment.p_flags & (PF_R | PF_W)) != PF_R) continue;
    const char* bytes = at_address<const char>(base + segment.p_vaddr);
    for (std::size_t start = 0; start + length <= segment.p_filesz; ++start) {
      std::size_t same = 0;
      while (same < length && bytes[start + same] == wanted[same]) ++same;
      if (same == length) return true;
    }
  }
  return false;
}

void* LoadedObject::definition(const std::string& name) const {
  const ObjectHandle handle = open_if_loaded(path);
  void* found = handle ? dlsym(handle.get(), name.c_str()) : nullptr;
  if (!contains(found)) return nullptr;
  // A program at a fixed address exports a stub for each imported function whose address it takes.
  Dl_info info{};
  void* symbol = nullptr;
  if (path.empty() && dladdr1(found, &info, &symbol, RTLD_DL_SYMENT) != 0 &&
      (symbol == nullptr || static_cast<const ElfW(Sym)*>(symbol)->st_shndx == SHN_UNDEF))
    return nullptr;
  return found;
}

std::vector<Import> LoadedObject::imports(std::string_view prefix) const {
  const auto* symbols = dynamic_table<ElfW(Sym)>(*this, DT_SYMTAB);
  const char* names = dynamic_table<char>(*this, DT_STRTAB);
  const auto table = [&](int start, int bytes) {
    return std::span(dynamic_table<ElfW(Rela)>(*this, start),
                     dynamic_value(*this, bytes) / sizeof(ElfW(Rela)));
  };
  std::vector<Import> found;
  // The many relocations without a symbol come first.
  for (const auto relocations : {table(DT_JMPREL, DT_PLTRELSZ),
                                 table(DT_RELA, DT_RELASZ).subspan(dynamic_value(*this, DT_RELACOUNT))}) {
    for (const ElfW(Rela) & relocation : relocations) {
      const ElfW(Sym)& symbol = symbols[ELF64_R_SYM(relocation.r_info)];
      if (symbol.st_shndx == SHN_UNDEF &&
          std::strncmp(names + symbol.st_name, prefix.data(), prefix.size()) == 0)
        found.push_back({names + symbol.st_name, at_address<void*>(base + relocation.r_offset),
                         ELF64_ST_BIND(symbol.st_info) == STB_WEAK});
    }
  }
  return found;
}

// The loader has made the whole pages of the RELRO segment read-only.
bool LoadedObject::redirect(const Import& import, void* function) const {
  const auto slot = reinterpret_cast<std::uintptr_t>(import.slot);
  const std::uintptr_t page_mask = ~(page_size() - 1);
  const ElfW(Phdr)* relro = find_segment(*this, PT_GNU_RELRO);
  const bool is_protected = relro != nullptr && slot >= ((base + relro->p_vaddr) & page_mask) &&
                            slot < ((base + relro->p_vaddr + relro->p_memsz) & page_mask);
  void* page = at_address<void>(slot & page_mask);
  if (is_protected && mprotect(page, 1, PROT_READ | PROT_WRITE) != 0) return false;
  *import.slot = function;
  if (is_protected) mprotect(page, 1, PROT_READ);
  return true;
}

const LoadedObject& own_object() {
  static const auto* const own = [] {
    const std::vector<LoadedObject> objects = loaded_objects();
    return new LoadedObject(*std::find_if(objects.begin(), objects.end(), [](const LoadedObject& object) {
      return object.contains(reinterpret_cast<void*>(find_segment));
    }));
  }();
  return *own;
}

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
  return {dlopen(name.empty() ? nullptr : name.c_str(), RTLD_LAZY | RTLD_NOLOAD), dlclose};
}

}  // namespace sidelane::core
