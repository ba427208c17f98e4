#include <unistd.h>

#include <cerrno>

#include "base/error.hpp"
#include "base/launcher.hpp"
#include "base/text.hpp"
#include "bench/common/options.hpp"
#include "cli/commands.hpp"
#include "cli/find_mpi.hpp"
#include "config/settings.hpp"
#include "mpi/abi/families.hpp"

namespace sidelane::cli {
namespace {

namespace fs = std::filesystem;

constexpr int cannot_execute = 126;
constexpr int not_found = 127;

// Relative to this program, so that an installation can be moved.
fs::path installed(const std::string& name) {
  return (fs::read_symlink("/proc/self/exe").parent_path() / SIDELANE_BIN_TO_LIB / name).lexically_normal();
}

fs::path layer_for(std::string_view mpi) { return installed(fmt::format("libsidelane-{}.so.0", mpi)); }

// `found`, or else the only library that Sidelane was built for. Every build has the standard ABI's layer, so
// that one is no clue.
std::string settle_mpi(const std::optional<std::string>& found, std::string_view user) {
  const bool has_open_mpi = fs::exists(layer_for("openmpi"));
  const bool has_mpich = fs::exists(layer_for("mpich"));
  if (found != "abi" && !has_open_mpi && !has_mpich) {
    core::fail(SIDELANE_UNAVAILABLE,
               "this installation has no MPI layer for Open MPI or MPICH; install sidelane-openmpi or "
               "sidelane-mpich, or build Sidelane where an mpicc is installed");
  }
  if (!found && has_open_mpi && has_mpich) {
    core::reject("cannot tell which MPI library {} uses; say so with --mpi openmpi or --mpi mpich", user);
  }
  std::string mpi = found.value_or(has_open_mpi ? "openmpi" : "mpich");
  if (!fs::exists(layer_for(mpi)))
    core::fail(SIDELANE_UNAVAILABLE, "{} is missing; install sidelane-{}{}", layer_for(mpi).string(), mpi,
               mpi == "abi" ? "" : ", or build Sidelane where that library's mpicc is installed");
  return mpi;
}

int become(const fs::path& program, std::vector<std::string> words) {
  std::vector<char*> arguments(words.size() + 1);
  for (std::size_t i = 0; i < words.size(); ++i) arguments[i] = words[i].data();
  execvp(program.c_str(), arguments.data());
  core::say(fmt::format("cannot start {}: {}", program.string(), std::generic_category().message(errno)));
  return cannot_execute;
}

void prepend(const char* variable, const std::string& entry) {
  const char* old = std::getenv(variable);
  setenv(variable, (old == nullptr || *old == '\0' ? entry : entry + ":" + old).c_str(), 1);
}

// A layer that is there already, as from a module, may be for another library.
std::string preloaded_without_layers() {
  const char* old = std::getenv("LD_PRELOAD");
  std::vector<std::string_view> entries = core::split(old != nullptr ? old : "", ": ");
  std::erase_if(entries, [](std::string_view entry) {
    const std::string name = fs::path(entry).filename();
    return std::any_of(mpi::families.begin(), mpi::families.end(), [&](const mpi::Family* family) {
      return name.starts_with(fmt::format("libsidelane-{}.so", family->name));
    });
  });
  return core::join(entries, ":");
}

void preload(const fs::path& layer) {
  if (layer.string().find(':') != std::string::npos)
    core::reject("{} cannot be preloaded, as its path has a colon", layer.string());
  // LD_PRELOAD splits at spaces and has no quoting, but a search path may hold them.
  const bool has_space = layer.string().find(' ') != std::string::npos;
  if (has_space) prepend("LD_LIBRARY_PATH", layer.parent_path());
  // Last, so that a profiler finds the layer when it asks dlsym for the next MPI function.
  const std::string others = preloaded_without_layers();
  const std::string own = has_space ? layer.filename() : layer;
  setenv("LD_PRELOAD", (others.empty() ? own : others + ":" + own).c_str(), 1);
  // AddressSanitizer refuses to start behind any other library, but the layer replaces none of its functions.
  prepend("ASAN_OPTIONS", "verify_asan_link_order=0");
}

// A wheel's programs do not know where the site's MPI library is, and not every site puts it on the search
// path.
void find_libraries_beside_launcher() {
  std::error_code ignored;
  const fs::path libraries =
      fs::read_symlink(fmt::format("/proc/{}/exe", getppid()), ignored).parent_path().parent_path() / "lib";
  if (libraries.is_relative() || !fs::exists(libraries / "libmpi.so", ignored)) return;
  const char* old = std::getenv("LD_LIBRARY_PATH");
  const std::string before = old == nullptr || *old == '\0' ? "" : std::string(old) + ":";
  setenv("LD_LIBRARY_PATH", (before + libraries.string()).c_str(), 1);
}

void report_inactive(const std::string& why) {
  const core::Settings settings = core::Settings::from_environment();
  if (settings.offload == core::Offload::off) return;
  if (settings.strict) core::fail(SIDELANE_UNAVAILABLE, "not active, as {}", why);
  if (core::is_first_rank_of_launcher()) core::say("not active, as " + why);
}

// Nothing if the program is to run plain.
std::optional<std::string> choose_layer(const fs::path& program, const RunOptions& options) {
  std::optional<MpiLibrary> library = linked_mpi(program);
  if (!library && has_static_mpi(program)) {
    report_inactive(fmt::format("{} has its MPI library linked statically", program.string()));
    return std::nullopt;
  }
  if (!options.mpi.empty()) return settle_mpi(options.mpi, options.command[0]);
  if (!library) library = mpi_of_python(program);
  if (library && !library->layer) {
    report_inactive(fmt::format("{} uses {}, an MPI library that Sidelane does not know", program.string(),
                                library->file.string()));
    return std::nullopt;
  }
  try {
    return settle_mpi(library ? library->layer : mpi_of_launcher(), options.command[0]);
  } catch (const Error&) {
    if (library || !may_use_pytorch(program)) throw;
    return std::nullopt;  // it needs no layer
  }
}

}  // namespace

void unload_layers() {
  if (std::getenv("LD_PRELOAD") != nullptr) setenv("LD_PRELOAD", preloaded_without_layers().c_str(), 1);
}

int run(const RunOptions& options) {
  if (options.command.empty()) core::reject("run needs a program to start; see --help");
  const auto program = find_program(options.command[0]);
  if (!program) {
    core::say(fmt::format("{}: no such program", options.command[0]));
    return not_found;
  }
  if (const auto layer = choose_layer(*program, options)) {
    preload(layer_for(*layer));
  } else {
    unload_layers();
  }
  setenv("SIDELANE_TORCH", "on", 0);
  return become(*program, options.command);
}

int run_for_launcher(std::string_view program, const std::string& mpi, std::vector<std::string> arguments) {
  const std::string family = settle_mpi(mpi.empty() ? mpi_of_launcher() : mpi, "the launcher");
  find_libraries_beside_launcher();
  // The benchmark has a layer of its own.
  if (program == "bench") unload_layers();
  return become(installed(fmt::format("sidelane/{}-{}", program, family)), std::move(arguments));
}

int measure(int argc, char** argv) {
  std::string mpi;
  for (int i = 0; i < argc; ++i) {
    const std::string word = core::lower_case(argv[i]);
    if (word == "--mpi" && i + 1 < argc) mpi = core::lower_case(argv[i + 1]);
    if (word.starts_with("--mpi=")) mpi = word.substr(word.find('=') + 1);
    if (word != "--help" && word != "-h" && word != "--version") continue;
    bench::Options unused;
    if (const auto code = bench::parse_options(argc, argv, true, unused)) return *code;  // needs no MPI
  }
  if (!mpi.empty() && mpi != "openmpi" && mpi != "mpich")
    core::reject("--mpi: '{}' is neither openmpi nor mpich", mpi);
  return run_for_launcher("bench", mpi, {argv, argv + argc});
}

}  // namespace sidelane::cli
