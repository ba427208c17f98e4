// Finds out which MPI library a program will use.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace sidelane::cli {

// As a shell would find it.
std::optional<std::filesystem::path> find_program(const std::string& name);

// "openmpi" or "mpich": by what the program links, else by what its Python's mpi4py links, else by the
// launcher.
std::optional<std::string> find_mpi(const std::filesystem::path& program);

std::optional<std::string> mpi_of_launcher();

}  // namespace sidelane::cli
