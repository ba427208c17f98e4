#include "mpi/interpose/fortran.hpp"

#include <dlfcn.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "base/system.hpp"
#include "datatype/layout.hpp"
#include "mpi/interpose/loaded_objects.hpp"

namespace sidelane::mpi {
namespace {

constexpr auto binding_names =
    std::to_array<std::string_view>({"libmpi_mpifh", "libmpi_usempi", "libmpichfort", "libmpifort"});
constexpr auto request_functions =
    std::to_array<std::string_view>({"PMPI_Wait", "PMPI_Test", "PMPI_Start", "PMPI_Request_", "PMPI_Cancel"});

bool starts_with_any(std::string_view name, std::span<const std::string_view> prefixes) {
  return std::any_of(prefixes.begin(), prefixes.end(),
                     [&](std::string_view prefix) { return name.starts_with(prefix); });
}

template <class T>
T* at(std::uintptr_t address) {
  return reinterpret_cast<T*>(core::pointer_to(static_cast<std::int64_t>(address)));
}

class Imports {
 public:
  explicit Imports(const LoadedObject& object) : object_(object) {}

  void redirect(void* layer, Redirect which) const {
    const auto* symbols = table<ElfW(Sym)>(DT_SYMTAB);
    const char* names = table<char>(DT_STRTAB);
    for (const auto& [start, bytes] : {std::pair(DT_JMPREL, DT_PLTRELSZ), std::pair(DT_RELA, DT_RELASZ)}) {
      for (const ElfW(Rela) & import :
           std::span(table<ElfW(Rela)>(start), value(bytes) / sizeof(ElfW(Rela)))) {
        const ElfW(Sym)& symbol = symbols[ELF64_R_SYM(import.r_info)];
        const std::string_view name = names + symbol.st_name;
        if (symbol.st_shndx != SHN_UNDEF || !name.starts_with("PMPI")) continue;
        if (which == Redirect::request_functions && !starts_with_any(name, request_functions)) continue;
        if (void* ours = dlsym(layer, name.data() + 1)) store(object_.base + import.r_offset, ours);
      }
    }
  }

 private:
  [[nodiscard]] const ElfW(Phdr) * segment(std::uint32_t type) const {
    const auto found = std::find_if(object_.segments.begin(), object_.segments.end(),
                                    [&](const auto& s) { return s.p_type == type; });
    return found == object_.segments.end() ? nullptr : &*found;
  }

  [[nodiscard]] std::uintptr_t value(int tag) const {
    const auto* entry = at<const ElfW(Dyn)>(object_.base + segment(PT_DYNAMIC)->p_vaddr);
    while (entry->d_tag != DT_NULL && entry->d_tag != tag) ++entry;
    return entry->d_tag == DT_NULL ? 0 : entry->d_un.d_val;
  }

  // The loader makes these addresses absolute on most architectures, but not on all.
  template <class T>
  [[nodiscard]] const T* table(int tag) const {
    const std::uintptr_t address = value(tag);
    return at<const T>(address < object_.base ? object_.base + address : address);
  }

  // The loader has made the whole pages of the RELRO segment read-only.
  void store(std::uintptr_t slot, void* function) const {
    if (*at<void*>(slot) == function) return;
    const std::uintptr_t page_mask = ~(core::page_size() - 1);
    const ElfW(Phdr)* relro = segment(PT_GNU_RELRO);
    const bool is_protected = relro != nullptr && slot >= ((object_.base + relro->p_vaddr) & page_mask) &&
                              slot < ((object_.base + relro->p_vaddr + relro->p_memsz) & page_mask);
    void* page = at<void>(slot & page_mask);
    if (is_protected && mprotect(page, 1, PROT_READ | PROT_WRITE) != 0) {
      core::panic(fmt::format("cannot redirect the Fortran binding {}", object_.path));
    }
    *at<void*>(slot) = function;
    if (is_protected) mprotect(page, 1, PROT_READ);
  }

  const LoadedObject& object_;
};

// A Fortran program's MPI_Init is among the calls that would pass us by.
[[gnu::constructor]] void redirect_at_start() { redirect_fortran_bindings(Redirect::everything); }

}  // namespace

void redirect_fortran_bindings(Redirect which) {
  for (const LoadedObject& object : loaded_objects()) {
    if (!starts_with_any(object.file_name(), binding_names)) continue;
    // Opening it also waits for a thread that may still be relocating it.
    const ObjectHandle binding = open_if_loaded(object.path);
    Dl_info self{};
    dladdr(binding_names.data(), &self);
    const ObjectHandle layer = open_if_loaded(self.dli_fname);
    if (binding && layer) Imports(object).redirect(layer.get(), which);
  }
}

}  // namespace sidelane::mpi
