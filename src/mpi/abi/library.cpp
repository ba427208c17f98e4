#include "mpi/abi/library.hpp"

#include <dlfcn.h>

#include <cstdlib>

#include "base/loaded_objects.hpp"

namespace sidelane::mpi {
namespace {

struct Family {
  const char* name;
  const char* layer;
  const char* marker;
};
constexpr Family open_mpi{"Open MPI", "libsidelane-openmpi.so", "ompi_mpi_comm_world"};
constexpr Family mpich{"MPICH", "libsidelane-mpich.so", "MPIR_Dup_fn"};
#ifdef OPEN_MPI
constexpr Family ours = open_mpi;
#else
constexpr Family ours = mpich;
#endif

[[noreturn]] void stop(std::string_view message) {
  core::say(message);
  std::exit(EXIT_FAILURE);
}

// The global scope comes first, because a program may hold its own copies of the library's variables.
void* look_up(void* library, const char* name) {
  void* global = dlsym(RTLD_DEFAULT, name);
  return global != nullptr || library == nullptr ? global : dlsym(library, name);
}

// An interpreter's modules, and the libraries that they need, are not in the global scope.
void* open_library() {
  void* library = nullptr;
  for (const core::LoadedObject& object : core::loaded_objects()) {
    if (library != nullptr || !object.file_name().starts_with("libmpi")) continue;
    core::ObjectHandle handle = core::open_if_loaded(object.path);
    if (handle && dlsym(handle.get(), "PMPI_Init") != nullptr) library = handle.release();
  }
  if (look_up(library, ours.marker) != nullptr) return library;
  for (const Family& other : {open_mpi, mpich}) {
    if (look_up(library, other.marker) == nullptr) continue;
    stop(fmt::format("{} is for {}, but this program uses {}; preload {}, or start it with 'sidelane run'",
                     ours.layer, ours.name, other.name, other.layer));
  }
  stop(fmt::format("{} is for {}, but this program has loaded no such library", ours.layer, ours.name));
}

}  // namespace

void* find_symbol(const char* name) {
  static void* const library = open_library();
  void* found = look_up(library, name);
  if (!std::string_view(name).starts_with("PMPI")) return found;
  // We define some of these ourselves, and the program's stub for one may lead back to us.
  if (core::own_object().definition(name) == nullptr && !core::loaded_objects()[0].contains(found))
    return found;
  found = dlsym(RTLD_NEXT, name);
  return found != nullptr || library == nullptr ? found : dlsym(library, name);
}

MPI_Comm last_finalized_comm() {
  return std::string_view(ours.name) == mpich.name ? MPI_COMM_WORLD : MPI_COMM_SELF;
}

void* require_symbol(const char* name) {
  void* found = find_symbol(name);
  if (found == nullptr)
    stop(fmt::format("this {} has no {}; build Sidelane against the version that the program uses", ours.name,
                     name));
  return found;
}

MpiError current_mpi_error() {
  try {
    throw;
  } catch (const MpiError& error) {
    return error;
  } catch (const std::exception&) {
    const Error error = core::current_error();
    const bool is_argument =
        error.status() == SIDELANE_INVALID_ARGUMENT || error.status() == SIDELANE_MISMATCH;
    const int other = error.status() == SIDELANE_NO_MEMORY ? MPI_ERR_NO_MEM : MPI_ERR_OTHER;
    return {is_argument ? MPI_ERR_ARG : other, "{}", error.what()};
  }
}

}  // namespace sidelane::mpi
