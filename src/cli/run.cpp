#include <unistd.h>

#include <cerrno>

#include "base/error.hpp"
#include "cli/commands.hpp"
#include "cli/find_mpi.hpp"

namespace sidelane::cli {
namespace {

namespace fs = std::filesystem;

constexpr int cannot_execute = 126;
constexpr int not_found = 127;

// Relative to this program, so that an installation can be moved.
fs::path layer_for(std::string_view mpi) {
  const fs::path directory = fs::read_symlink("/proc/self/exe").parent_path() / SIDELANE_BIN_TO_LIB;
  return (directory / fmt::format("libsidelane-{}.so.0", mpi)).lexically_normal();
}

std::string choose_mpi(const RunOptions& options, const fs::path& program) {
  if (!options.mpi.empty()) return options.mpi;
  if (auto found = find_mpi(program)) return *found;
  const bool has_open_mpi = fs::exists(layer_for("openmpi"));
  if (has_open_mpi != fs::exists(layer_for("mpich"))) return has_open_mpi ? "openmpi" : "mpich";
  core::reject("cannot tell which MPI library {} uses; say so with --mpi openmpi or --mpi mpich",
               options.command[0]);
}

void prepend(const char* variable, const std::string& entry) {
  const char* old = std::getenv(variable);
  setenv(variable, (old == nullptr || *old == '\0' ? entry : entry + ":" + old).c_str(), 1);
}

void preload(const fs::path& layer) {
  if (layer.string().find(':') != std::string::npos)
    core::reject("{} cannot be preloaded, as its path has a colon", layer.string());
  // LD_PRELOAD splits at spaces and has no quoting, but a search path may hold them.
  const bool has_space = layer.string().find(' ') != std::string::npos;
  if (has_space) prepend("LD_LIBRARY_PATH", layer.parent_path());
  prepend("LD_PRELOAD", has_space ? layer.filename() : layer);
}

}  // namespace

int run(const RunOptions& options) {
  if (options.command.empty()) core::reject("run needs a program to start; see --help");
  const auto program = find_program(options.command[0]);
  if (!program) {
    core::say(fmt::format("{}: no such program", options.command[0]));
    return not_found;
  }
  const std::string mpi = choose_mpi(options, *program);
  const fs::path layer = layer_for(mpi);
  if (!fs::exists(layer))
    core::reject("{} is missing; build Sidelane where {}'s mpicc is installed", layer.string(), mpi);
  preload(layer);

  std::vector<std::string> words = options.command;
  std::vector<char*> arguments(words.size() + 1);
  for (std::size_t i = 0; i < words.size(); ++i) arguments[i] = words[i].data();
  execvp(program->c_str(), arguments.data());
  core::say(fmt::format("cannot start {}: {}", options.command[0], std::generic_category().message(errno)));
  return cannot_execute;
}

}  // namespace sidelane::cli
