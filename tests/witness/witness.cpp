// Counts who ran each collective of a program, without the layer's help. The loader takes it from LD_AUDIT
// and tells it of every binding. It wraps the calls into the layer, and those from the layer into the MPI
// library: a call that succeeds without reaching the library's collective of the same kind was run by
// Sidelane.
//
// Each process counts in a mapped file in WITNESS_DIRECTORY, so it may end in any way. `tally` adds them up.
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <span>
#include <utility>

#include "names.hpp"

namespace witness {
namespace {

// A line of the file, as `tally` reads it.
struct Counts {
  std::array<char, 24> name;
  std::atomic<uint64_t> offloaded;
  std::atomic<uint64_t> passed_through;
};

struct Call {
  std::size_t kind = 0;
  bool reached_library = false;
};

// All parameters of a collective are integers or pointers, and none has more than these. A function ignores
// the spare ones.
using Word = uintptr_t;
template <class... Words>
using FunctionOf = int (*)(Words...);
using Function = FunctionOf<Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word>;

const link_map* program = nullptr;
const link_map* layer = nullptr;
Counts* counts = nullptr;
// A kind has seven names, and a test's stand-in may define some of them again.
constexpr std::size_t slots_per_kind = 16;
constexpr std::size_t slot_count = kinds.size() * slots_per_kind;
using Targets = std::array<std::atomic<Function>, slot_count>;
using Wrappers = std::array<Function, slot_count>;
Targets in_layer;
Targets in_library;
// The other models allocate at a thread's first access.
[[gnu::tls_model("initial-exec")]] thread_local Call* current = nullptr;

template <std::size_t slot, class... Words>
int enter_layer(Words... words) {
  Call call{slot / slots_per_kind};
  Call* const outer = std::exchange(current, &call);
  const int result = in_layer[slot].load()(words...);
  current = outer;
  if (result == 0) ++(call.reached_library ? counts[call.kind].passed_through : counts[call.kind].offloaded);
  return result;
}

template <std::size_t slot, class... Words>
int enter_library(Words... words) {
  if (current != nullptr && current->kind == slot / slots_per_kind) current->reached_library = true;
  return in_library[slot].load()(words...);
}

constexpr auto wrappers = []<std::size_t... slot>(std::index_sequence<slot...>) {
  return std::pair{Wrappers{enter_layer<slot>...}, Wrappers{enter_library<slot>...}};
}
(std::make_index_sequence<slot_count>());

[[noreturn]] void stop(const char* what) {
  std::perror(what);
  _exit(EXIT_FAILURE);
}

template <class Type>
Type* at(uintptr_t address) {
  return reinterpret_cast<Type*>(address);  // NOLINT(performance-no-int-to-ptr): the loader gives integers
}

uintptr_t wrap(std::string_view name, uintptr_t address, Targets& targets, const Wrappers& wrapper) {
  const auto kind = kind_of(name);
  if (!kind) return address;
  const auto function = at<std::remove_pointer_t<Function>>(address);
  for (std::size_t slot = *kind * slots_per_kind; slot < (*kind + 1) * slots_per_kind; ++slot) {
    Function found = nullptr;
    if (targets[slot].compare_exchange_strong(found, function) || found == function)
      return reinterpret_cast<uintptr_t>(wrapper[slot]);
  }
  stop("witness: too many functions of one kind");
}

uintptr_t wrap_layer(std::string_view name, uintptr_t address) {
  return wrap(name, address, in_layer, wrappers.first);
}

// The layer takes an object that holds MPI_X but not PMPI_X for a profiling tool. So the library's two names
// both get a wrapper, and a tool's name gets none.
uintptr_t wrap_library(std::string_view name, uintptr_t address, const link_map& definer) {
  if (!take_prefix(name, "P") && !file_name(definer.l_name).starts_with("libmpi")) return address;
  return wrap(name, address, in_library, wrappers.second);
}

// At load time, since the program may use up its descriptors later.
void map_counts() {
  const char* directory = std::getenv("WITNESS_DIRECTORY");
  std::array<char, PATH_MAX> path{};
  std::snprintf(path.data(), path.size(), "%s/counts.XXXXXX", directory != nullptr ? directory : ".");
  const std::size_t bytes = kinds.size() * sizeof(Counts);
  const int file = mkstemp(path.data());
  if (file < 0 || ftruncate(file, bytes) != 0) stop("witness: cannot make a file in WITNESS_DIRECTORY");
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (memory == MAP_FAILED) stop("witness: cannot map its file");
  close(file);
  counts = static_cast<Counts*>(memory);
  for (std::size_t kind = 0; kind < kinds.size(); ++kind)
    std::copy(kinds[kind].begin(), kinds[kind].end(), counts[kind].name.begin());
}

uintptr_t dynamic_entry(const link_map& object, int tag) {
  for (const Elf64_Dyn* entry = object.l_ld; entry->d_tag != DT_NULL; ++entry)
    if (entry->d_tag == tag) return entry->d_un.d_val;
  return 0;
}

// Once a program takes a function's address, all its calls go through a slot of which the loader tells
// nothing. Weak references stay as they are, because the layer looks for its own address in them.
void wrap_taken_addresses() {
  const auto* symbols = at<const Elf64_Sym>(dynamic_entry(*program, DT_SYMTAB));
  const char* names = at<const char>(dynamic_entry(*program, DT_STRTAB));
  const std::span relocations(at<const Elf64_Rela>(dynamic_entry(*program, DT_RELA)),
                              dynamic_entry(*program, DT_RELASZ) / sizeof(Elf64_Rela));
  const uintptr_t page = getpagesize();
  for (const Elf64_Rela& relocation : relocations) {
    const Elf64_Sym& symbol = symbols[ELF64_R_SYM(relocation.r_info)];
    if (ELF64_ST_BIND(symbol.st_info) != STB_GLOBAL || !kind_of(names + symbol.st_name)) continue;
    const uintptr_t slot = program->l_addr + relocation.r_offset;
    uintptr_t& address = *at<uintptr_t>(slot);
    // An object's code lies before its dynamic section.
    if (address < layer->l_addr || address >= reinterpret_cast<uintptr_t>(layer->l_ld)) continue;
    if (mprotect(at<void>(slot / page * page), page, PROT_READ | PROT_WRITE) != 0) stop("witness: mprotect");
    address = wrap_layer(names + symbol.st_name, address);
  }
}

}  // namespace
}  // namespace witness

// NOLINTBEGIN(readability-non-const-parameter): <link.h> declares these
#pragma GCC visibility push(default)

unsigned la_version(unsigned version) { return std::min<unsigned>(version, LAV_CURRENT); }

unsigned la_objopen(link_map* object, Lmid_t, uintptr_t* cookie) {
  using namespace witness;
  *cookie = reinterpret_cast<uintptr_t>(object);
  if (program == nullptr) program = object;
  if (layer == nullptr && is_layer(object->l_name)) {
    layer = object;
    map_counts();
  }
  return LA_FLG_BINDFROM | LA_FLG_BINDTO;
}

void la_preinit(uintptr_t*) {
  if (witness::layer != nullptr) witness::wrap_taken_addresses();
}

uintptr_t la_symbind64(Elf64_Sym* symbol, unsigned, uintptr_t* user, uintptr_t* definer, unsigned*,
                       const char* name) {
  using namespace witness;
  const auto* from = at<const link_map>(*user);
  const auto* to = at<const link_map>(*definer);
  if (from != layer && to == layer) return wrap_layer(name, symbol->st_value);
  // What the layer finds in the program is a stub, which it must recognise.
  if (from == layer && to != layer && to != program) return wrap_library(name, symbol->st_value, *to);
  return symbol->st_value;
}

#pragma GCC visibility pop
// NOLINTEND(readability-non-const-parameter)
