// Finds out which MPI library a program will use.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace sidelane::cli {

// As a shell would find it.
std::optional<std::filesystem::path> find_program(const std::string& name);

struct MpiLibrary {
  std::filesystem::path file;
  std::optional<std::string> layer;  // nothing if Sidelane does not know it
};
std::optional<MpiLibrary> linked_mpi(const std::filesystem::path& file);
// What the mpi4py of the program's Python links.
std::optional<MpiLibrary> mpi_of_python(const std::filesystem::path& program);
bool may_use_pytorch(const std::filesystem::path& program);
// "openmpi" or "mpich".
std::optional<std::string> mpi_of_launcher();

bool has_static_mpi(const std::filesystem::path& program);

}  // namespace sidelane::cli
