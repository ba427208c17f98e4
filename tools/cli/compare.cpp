// `sidelane compare`: the only measure of a gain, which is the same job with and without Sidelane.
#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "base/error.hpp"
#include "base/system.hpp"
#include "cli/commands.hpp"

namespace sidelane::cli {
namespace {

using Command = std::vector<std::string>;

// Takes out each `sidelane run` with its options.
Command without_sidelane(const Command& command) {
  Command plain;
  for (auto word = command.begin(); word != command.end();) {
    if (std::filesystem::path(*word).filename() != "sidelane" || word + 1 == command.end() ||
        word[1] != "run") {
      plain.push_back(*word++);
      continue;
    }
    for (word += 2; word != command.end() && word->starts_with('-');) {
      const std::string& option = *word++;
      if (option == "--") break;
      if (option == "--mpi" && word != command.end()) ++word;
    }
  }
  if (plain.size() == command.size() || plain.empty())
    core::reject(
        "compare needs the job's command with 'sidelane run' and a program in it, such as: sidelane compare "
        "mpirun -n 4 sidelane run ./program");
  return plain;
}

void show_end_of(const core::FileDescriptor& output) {
  std::string text(4096, '\0');
  const off_t size = lseek(output.get(), 0, SEEK_END);
  const ssize_t read =
      pread(output.get(), text.data(), text.size(), std::max<off_t>(size - std::ssize(text), 0));
  std::fwrite(text.data(), 1, std::max<ssize_t>(read, 0), stderr);
}

double seconds_to_run(Command command, std::string_view side) {
  const core::FileDescriptor output(memfd_create("output", MFD_CLOEXEC), "memfd_create");
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO})
    posix_spawn_file_actions_adddup2(&actions, output.get(), stream);
  // Only a file can be read again by each run.
  if (lseek(STDIN_FILENO, 0, SEEK_SET) != 0)
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  std::vector<char*> arguments(command.size() + 1);
  std::transform(command.begin(), command.end(), arguments.begin(),
                 [](std::string& word) { return word.data(); });

  const core::Clock::time_point began = core::Clock::now();
  pid_t job = 0;
  const int error = posix_spawnp(&job, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0)
    core::fail(SIDELANE_UNAVAILABLE, "cannot start {}: {}", command[0],
               std::generic_category().message(error));
  int status = 0;
  while (waitpid(job, &status, 0) < 0 && errno == EINTR) {
  }
  if (status == 0) return core::seconds(core::Clock::now() - began);
  show_end_of(output);
  core::fail(SIDELANE_UNAVAILABLE, "the job {} has ended with {} {}", side,
             WIFEXITED(status) ? "status" : "signal",
             WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status));
}

struct Side {
  [[nodiscard]] double median() const {
    return (times[(times.size() - 1) / 2] + times[times.size() / 2]) / 2;
  }

  std::string_view name;
  Command command;
  std::vector<double> times;
};

// Mann and Whitney's test: whether chance would set the two so far apart less than once in twenty times.
bool are_apart(const std::vector<double>& a, const std::vector<double>& b) {
  double wins = 0;
  for (const double time : a)
    wins += static_cast<double>(std::ranges::count_if(b, [&](double other) { return time < other; }));
  const auto runs = static_cast<double>(a.size());
  return std::abs(wins - runs * runs / 2) - 0.5 > 1.96 * runs * std::sqrt((2 * runs + 1) / 12);
}

}  // namespace

int compare(const CompareOptions& options) {
  std::array<Side, 2> sides{
      {{"without Sidelane", without_sidelane(options.command)}, {"with Sidelane", options.command}}};
  // A module may have switched Sidelane on for everything. `sidelane run` does so again for its own side.
  unload_layers();
  unsetenv("SIDELANE_TORCH");
  for (int run = 0; run < 2 * options.runs; ++run) {
    Side& side = sides.at((run + 1) / 2 % 2);  // in this order a steady drift favours neither
    side.times.push_back(seconds_to_run(side.command, side.name));
    core::say(
        fmt::format("run {} of {}, {}: {:.2f} s", run + 1, 2 * options.runs, side.name, side.times.back()));
  }
  for (Side& side : sides) {
    std::ranges::sort(side.times);
    fmt::print("{:<18}{:.2f} s ({:.2f} to {:.2f} in {} runs)\n", side.name, side.median(), side.times.front(),
               side.times.back(), options.runs);
  }
  const double ratio = sides[1].median() / sides[0].median();
  if (!are_apart(sides[0].times, sides[1].times) || std::abs(ratio - 1) < 0.01) {
    fmt::print("no difference\n");
  } else {
    fmt::print("{} with Sidelane: {:.2f} of the time\n", ratio < 1 ? "faster" : "slower", ratio);
  }
  return 0;
}

}  // namespace sidelane::cli
