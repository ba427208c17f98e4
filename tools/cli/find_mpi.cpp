#include "cli/find_mpi.hpp"

#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/auxv.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <fstream>
#include <vector>

#include "base/launcher.hpp"
#include "base/system.hpp"
#include "base/text.hpp"
#include "cli/exported_symbols.hpp"
#include "datatype/layout.hpp"
#include "mpi/abi/families.hpp"

namespace sidelane::cli {
namespace {

namespace fs = std::filesystem;

// A command's standard output; empty if it cannot be run.
std::string output_of(std::vector<std::string> command) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return "";
  const core::FileDescriptor from_child(ends[0], "pipe");
  pid_t child = 0;
  {
    const core::FileDescriptor to_parent(ends[1], "pipe");
    std::vector<char*> arguments(command.size() + 1);
    for (std::size_t i = 0; i < command.size(); ++i) arguments[i] = command[i].data();
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, to_parent.get(), STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    const int error = posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
    posix_spawn_file_actions_destroy(&actions);
    if (error != 0) return "";
  }
  std::string output;
  std::array<char, 4096> buffer{};
  for (ssize_t bytes = 0; (bytes = read(from_child.get(), buffer.data(), buffer.size())) > 0;)
    output.append(buffer.data(), bytes);
  waitpid(child, nullptr, 0);
  return output;
}

// The program itself, or the words of its #! line.
std::vector<std::string> interpreter_words(const fs::path& program) {
  std::ifstream file(program);
  std::string line;
  if (file.get() != '#' || file.get() != '!' || !std::getline(file, line)) return {program};
  const auto words = core::split(line, " \t\r");
  return {words.begin(), words.end()};
}

// A module's file. Empty if the program's Python lacks it, or the program is neither Python nor a script for
// it.
std::string python_module(const fs::path& program, std::string_view name) {
  std::vector<std::string> words = interpreter_words(program);
  // pyenv's python is a shell script.
  if (words != std::vector<std::string>{program}) words.push_back(program);
  for (const std::string& word : words) {
    if (!fs::path(word).filename().string().starts_with("python")) continue;
    // Importing the module would start MPI; this only finds its file.
    const std::string file = output_of(
        {word, "-c", fmt::format("import importlib.util as u; print(u.find_spec('{}').origin)", name)});
    if (!file.empty()) return std::string(core::trim(file));
  }
  return "";
}

// Other versions have other constants and structures. MVAPICH 4, like MPICH when it is built from its
// repository, has version 0.
bool is_known_version(const mpi::Family& family, std::string_view soname) {
  if (&family == &mpi::open_mpi_family) return soname.ends_with(".so.40");
  if (&family == &mpi::mpich_family) return soname.ends_with(".so.12") || soname.ends_with(".so.0");
  return true;
}

// A name does not tell: Cray's libraries are named after compilers, and libmpi.so.0 and libmpi.so.12 have
// each been both Open MPI's and MPICH's. Open MPI 6 keeps its variables in a second library.
std::optional<MpiLibrary> as_mpi_library(const fs::path& file, bool is_beside_libopen_mpi) {
  const std::string soname = file.filename();
  if (soname.find("mpi") == std::string::npos || soname.starts_with("libsidelane")) return std::nullopt;
  const ExportedSymbols symbols(file);
  if (!symbols.contains("PMPI_Init") && !symbols.contains("MPI_Init")) return std::nullopt;
  const mpi::Family* family =
      mpi::family_of(soname, [&](const char* name) { return symbols.contains(name); });
  if (is_beside_libopen_mpi && soname.starts_with("libmpi."))
    return MpiLibrary{file, std::string(mpi::open_mpi_family.name)};
  if (family == nullptr || !is_known_version(*family, soname)) return MpiLibrary{file};
  return MpiLibrary{file, std::string(family->name)};
}

}  // namespace

std::optional<MpiLibrary> linked_mpi(const fs::path& file) {
  // This is what ldd does, without the 10 ms that its shell script would add to every job.
  Dl_info loader{};
  if (dladdr(core::pointer_to(static_cast<std::int64_t>(getauxval(AT_BASE))), &loader) == 0)
    return std::nullopt;
  const std::string libraries = output_of({loader.dli_fname, "--list", fs::absolute(file)});
  std::optional<MpiLibrary> unknown;
  for (std::string_view line :
       core::split(libraries, "\n")) {  // "name => path (address)", or without the name
    line = line.substr(0, line.rfind(" ("));
    if (const std::size_t arrow = line.find("=>"); arrow != std::string_view::npos)
      line.remove_prefix(arrow + 2);
    std::optional<MpiLibrary> library =
        as_mpi_library(core::trim(line), libraries.find("libopen_mpi.so") != std::string::npos);
    if (library && library->layer) return library;
    if (library) unknown = library;  // unless a known one follows, it is no profiler or serial stand-in
  }
  return unknown;
}

std::optional<MpiLibrary> mpi_of_python(const fs::path& program) {
  const std::string module = python_module(program, "mpi4py.MPI");
  return module.empty() ? std::nullopt : linked_mpi(module);
}

// conda's torchrun is a shell script.
bool may_use_pytorch(const fs::path& program) {
  return program.filename() == "torchrun" || !python_module(program, "torch").empty();
}

std::optional<std::string> mpi_of_launcher() {
  if (core::is_started_by_open_mpi()) return "openmpi";
  if (core::is_started_by_hydra()) return "mpich";
  return std::nullopt;
}

std::optional<fs::path> find_program(const std::string& name) {
  std::error_code ignored;
  if (name.find('/') != std::string::npos)
    return fs::exists(name, ignored) ? std::optional<fs::path>(name) : std::nullopt;
  const char* path = std::getenv("PATH");
  // Open MPI's mpirun also looks in the working directory, and `sidelane run` must not change what starts.
  const std::string directories = std::string(path != nullptr ? path : "/bin:/usr/bin") + ":.";
  for (const std::string_view directory : core::split(directories, ":")) {
    const fs::path candidate = fs::path(directory) / name;
    if (fs::is_regular_file(candidate, ignored) && access(candidate.c_str(), X_OK) == 0) return candidate;
  }
  return std::nullopt;
}

// The library's own functions have this name in their messages, also in a stripped program.
bool has_static_mpi(const fs::path& program) try {
  const core::FileDescriptor file(open(program.c_str(), O_RDONLY | O_CLOEXEC), "open");
  const core::Mapping mapping(file, 0, fs::file_size(program), core::Mapping::Mode::read_only);
  const std::string_view bytes(reinterpret_cast<const char*>(mapping.data()), mapping.size());
  if (!bytes.starts_with(ELFMAG)) return false;
  return bytes.find("MPIR_Err_create_code") != std::string_view::npos ||
         bytes.find("ompi_mpi_init") != std::string_view::npos;
} catch (const std::exception&) {
  return false;  // a program need not be readable
}

}  // namespace sidelane::cli
