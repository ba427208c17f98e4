// Finds out which MPI library a program will use.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace sidelane::cli {

// As a shell would find it.
std::optional<std::filesystem::path> find_program(const std::string& name);

// These give "openmpi" or "mpich".
std::optional<std::string> linked_mpi(const std::filesystem::path& file);
// By what the mpi4py of the program's Python links.
std::optional<std::string> mpi_of_python(const std::filesystem::path& program);
std::optional<std::string> mpi_of_launcher();

bool has_static_mpi(const std::filesystem::path& program);

}  // namespace sidelane::cli
