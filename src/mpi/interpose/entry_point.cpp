#include "mpi/interpose/entry_point.hpp"

#include <dlfcn.h>

#include <mutex>

#include "base/loaded_objects.hpp"

// NOLINTBEGIN(*-reserved-identifier, cert-dcl*, *-identifier-naming, *-c-arrays): the linker's names
extern "C" [[gnu::visibility("hidden")]] sidelane::mpi::EntryPoint __start_sidelane_entry_points[];
extern "C" [[gnu::visibility("hidden")]] sidelane::mpi::EntryPoint __stop_sidelane_entry_points[];
// NOLINTEND(*-reserved-identifier, cert-dcl*, *-identifier-naming, *-c-arrays)

namespace sidelane::mpi {
namespace {

using core::LoadedObject;

std::string profiling_name(const EntryPoint& entry) { return std::string("P") + entry.name; }

// Open MPI's bindings call PMPI_*, and MPICH's mpi_f08 does for half of its calls. They go on converting
// handles, sentinels and array sections themselves.
bool is_fortran_binding(const LoadedObject& object) {
  constexpr std::array names{"libmpi_mpifh", "libmpi_usempi", "libmpichfort", "libmpifort"};
  return std::any_of(names.begin(), names.end(),
                     [&](const char* name) { return object.file_name().starts_with(name); });
}

// The tool whose wrapper `scope` finds. An object that defines both names is the library.
const LoadedObject* find_tool(std::span<const LoadedObject> objects, void* scope, const EntryPoint& entry) {
  const void* wrapper = dlsym(scope, entry.name);
  const auto found = std::find_if(objects.begin(), objects.end(),
                                  [&](const LoadedObject& object) { return object.contains(wrapper); });
  if (found == objects.end() || found->contains(&entry) || found->definition(entry.name) == nullptr)
    return nullptr;
  return found->definition(profiling_name(entry)) == nullptr ? &*found : nullptr;
}

// A wrapper may end in a tail call, so a return address would not tell a tool's PMPI_X from the program's.
void redirect_imports(const LoadedObject& object, bool comes_later, std::span<void*> targets) {
  const std::span<EntryPoint> entries = entry_points();
  for (const core::Import& import : object.imports("PMPI")) {
    const auto entry = std::find_if(entries.begin(), entries.end(),
                                    [&](const EntryPoint& e) { return import.name.substr(1) == e.name; });
    if (entry == entries.end() || *import.slot == nullptr) continue;
    void* wrapper = object.definition(entry->name);
    if (wrapper == nullptr && !is_fortran_binding(object)) continue;
    if (!object.redirect(import, entry->implementation))
      core::panic(fmt::format("cannot redirect {} in {}", import.name, object.path));
    // A tool that an interpreter's module has brought along is outside the global scope.
    void*& target = targets[entry - entries.begin()];
    if (comes_later && target == nullptr) target = wrapper;
  }
}

// A program that is built for several versions of MPI, as mpi4py's wheels are, asks by a weak reference
// whether the library has a function. The loader has bound that to ours.
void hide_absent_functions(const LoadedObject& object) {
  for (const char* prefix : {"MPI", "PMPI"}) {
    for (const core::Import& import : object.imports(prefix)) {
      if (!import.is_weak || !core::own_object().contains(*import.slot)) continue;
      const std::string name = fmt::format("P{}", import.name.substr(import.name.find('M')));
      if (find_symbol(name.c_str()) == nullptr) object.redirect(import, nullptr);
    }
  }
}

// The definition that the program would have got without us.
void* next_definition(std::span<const LoadedObject> objects, const std::string& name) {
  void* found = dlsym(RTLD_NEXT, name.c_str());
  for (const LoadedObject& object : objects.subspan(1)) {
    if (found == nullptr && !object.contains(entry_points().data())) found = object.definition(name);
  }
  return found;
}

void bypass_implementations() {
  const std::vector<LoadedObject> objects = core::loaded_objects();
  for (const LoadedObject& object : objects) hide_absent_functions(object);
  for (EntryPoint& entry : entry_points()) {
    if (void* theirs = next_definition(objects, profiling_name(entry))) entry.implementation = theirs;
    void* theirs = next_definition(objects, entry.name);
    std::atomic_ref(entry.target).store(theirs != nullptr ? theirs : entry.implementation);
  }
}

void link_loaded_tools() {
  const std::vector<LoadedObject> objects = core::loaded_objects();
  const std::span<EntryPoint> entries = entry_points();
  std::vector<void*> targets;
  for (const EntryPoint& entry : entries)
    targets.push_back(find_tool(objects, RTLD_NEXT, entry) != nullptr ? dlsym(RTLD_NEXT, entry.name)
                                                                      : nullptr);
  bool comes_later = false;
  for (const LoadedObject& object : objects) {
    if (object.contains(entries.data())) {
      comes_later = true;
    } else {
      hide_absent_functions(object);
      redirect_imports(object, comes_later, targets);
    }
  }
  for (std::size_t i = 0; i < entries.size(); ++i)
    std::atomic_ref(entries[i].target).store(targets[i] != nullptr ? targets[i] : entries[i].implementation);
}

bool imports(const LoadedObject& object, const std::string& name) {
  const std::vector<core::Import> found = object.imports(name);
  return std::any_of(found.begin(), found.end(),
                     [&](const core::Import& import) { return import.name == name; });
}

}  // namespace

std::span<EntryPoint> entry_points() {
  return {&__start_sidelane_entry_points[0], &__stop_sidelane_entry_points[0]};
}

void link_tools() {
  static std::once_flag linked;
  std::call_once(linked, why_library_is_foreign().empty() ? link_loaded_tools : bypass_implementations);
}

// A tool without the import finds the next function by dlsym. That leads to us only if the tool comes first,
// and asks for a name that we export.
void require_compatible_tools() {
  const std::vector<LoadedObject> objects = core::loaded_objects();
  for (const EntryPoint& entry : entry_points()) {
    const std::string name = profiling_name(entry);
    if (entry.is_only_observed) continue;
    if (name.starts_with("PMPI_Init")) continue;  // we start when it returns, whichever way it went
    const LoadedObject* later = find_tool(objects, RTLD_NEXT, entry);
    if (later != nullptr && !imports(*later, name)) {
      core::fail(
          SIDELANE_UNAVAILABLE,
          "{} comes after Sidelane and wraps {} without calling {}; put it in LD_PRELOAD, before Sidelane",
          later->path, entry.name, name);
    }
    const LoadedObject* first = find_tool(objects, RTLD_DEFAULT, entry);
    if (first != nullptr && !imports(*first, name) && core::own_object().definition(name) == nullptr &&
        first->has_string(name)) {
      core::fail(SIDELANE_UNAVAILABLE, "{} wraps {} and looks {} up by name, which passes Sidelane by",
                 first->path.empty() ? "the program" : first->path, entry.name, name);
    }
  }
}

}  // namespace sidelane::mpi
