#include "mpi/abi/library.hpp"

#include <dlfcn.h>

#include <cstdlib>

#include "base/loaded_objects.hpp"
#include "mpi/abi/families.hpp"

namespace sidelane::mpi {
namespace {

#if defined(SIDELANE_STANDARD_ABI)
constexpr const Family* ours = &standard_family;
#elif defined(OPEN_MPI)
constexpr const Family* ours = &open_mpi_family;
#else
constexpr const Family* ours = &mpich_family;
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

struct Library {
  void* handle;
  std::string why_foreign;
};

// An interpreter's modules, and the libraries that they need, are not in the global scope.
Library open_library() {
  void* library = nullptr;
  std::string name;
  for (const core::LoadedObject& object : core::loaded_objects()) {
    if (library != nullptr || !object.file_name().starts_with("libmpi") ||
        object.definition("PMPI_Init") == nullptr)
      continue;
    library = core::open_if_loaded(object.path).release();
    name = object.file_name();
  }
  const Family* found =
      family_of(name, [&](const char* marker) { return look_up(library, marker) != nullptr; });
  if (found == ours) return {library, ""};
  const std::string but =
      fmt::format("libsidelane-{}.so is for {}, but this program", ours->name, ours->title);
  if (found != nullptr) {
    return {library,
            fmt::format("{} uses {}; preload libsidelane-{}.so, or start it with 'sidelane run --mpi {}'",
                        but, found->title, found->name, found->name)};
  }
  if (library == nullptr) return {nullptr, but + " has loaded no such library"};
  return {library, fmt::format("{} uses {}, which Sidelane does not know", but, name)};
}

// Never destroyed, as MPI may be called from an exit handler.
const Library& loaded_library() {
  static const Library* const library = new Library(open_library());
  return *library;
}

}  // namespace

const std::string& why_library_is_foreign() { return loaded_library().why_foreign; }

void* find_symbol(const char* name) {
  void* library = loaded_library().handle;
  void* found = look_up(library, name);
  if (!std::string_view(name).starts_with("PMPI")) return found;
  // We define some of these ourselves, and the program's stub for one may lead back to us.
  if (core::own_object().definition(name) == nullptr && !core::loaded_objects()[0].contains(found))
    return found;
  found = dlsym(RTLD_NEXT, name);
  return found != nullptr || library == nullptr ? found : dlsym(library, name);
}

void* require_symbol(const char* name) {
  if (!why_library_is_foreign().empty()) stop(why_library_is_foreign());
  void* found = find_symbol(name);
  // Open MPI 4 has the persistent collectives as an extension.
  if (const std::string_view text = name; found == nullptr && text.ends_with("_init"))
    found = find_symbol(fmt::format("PMPIX{}", text.substr(text.find('_'))).c_str());
  if (found == nullptr)
    stop(fmt::format("{} was called, but the program's MPI library does not have it", name + 1));
  return found;
}

bool is_derived_from_mpich() {
  return ours == &mpich_family ||
         (ours == &standard_family && find_symbol("MPIR_Err_create_code") != nullptr);
}

MPI_Comm last_finalized_comm() { return is_derived_from_mpich() ? MPI_COMM_WORLD : MPI_COMM_SELF; }

#ifdef SIDELANE_STANDARD_ABI
// The default error handler of files is MPI_ERRORS_RETURN.
bool has_early_abi() {
  static const bool is_early = [] {
    MPI_Errhandler handler{};
    if (find_symbol("PMPI_File_get_errhandler") != nullptr)
      LIBRARY(MPI_File_get_errhandler)(MPI_FILE_NULL, &handler);
    return handler == ABI_HANDLE(Errhandler, 0x142);
  }();
  return is_early;
}
#endif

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
