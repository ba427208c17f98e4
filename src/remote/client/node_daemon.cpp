#include "remote/client/node_daemon.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "remote/protocol/admission.hpp"

namespace sidelane::core {
namespace {

using namespace std::chrono_literals;
namespace fs = std::filesystem;

constexpr Clock::duration time_to_start = 30s;

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  for (std::size_t i = 0; i < words.size(); ++i) pointers[i] = words[i].data();
  return pointers;
}

// The daemon reads its key from standard input, and finds its listening socket as standard output.
void spawn(std::vector<std::string> arguments, const FileDescriptor& listener, const Key& key) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) fail_system_call("pipe");
  const FileDescriptor reading(ends[0], "pipe");
  if (write(FileDescriptor(ends[1], "pipe").get(), key.bytes().data(), key.bytes().size()) < 0)
    fail_system_call("write");
  // Above the standard streams, in case the program has closed those.
  const FileDescriptor input(fcntl(reading.get(), F_DUPFD_CLOEXEC, 3), "dup");
  const FileDescriptor output(fcntl(listener.get(), F_DUPFD_CLOEXEC, 3), "dup");

  std::vector<std::string> environment;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    if (!std::string_view(*entry).starts_with("LD_PRELOAD=")) environment.emplace_back(*entry);
  }
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input.get(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output.get(), STDOUT_FILENO);
  pid_t child = 0;
  const int error = posix_spawnp(&child, arguments[0].c_str(), &actions, nullptr,
                                 pointers_to(arguments).data(), pointers_to(environment).data());
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0)
    fail(SIDELANE_UNAVAILABLE, "cannot start {}: {}; install it beside sidelane", arguments[0],
         error_text(error));
  // It forks and returns at once, so that the program's own wait() never meets it.
  while (waitpid(child, nullptr, 0) < 0 && errno == EINTR) {
  }
}

std::vector<std::string> command_line(const HostMap& where, const HostCores& cores, CoreChoice choice) {
  const bool has_spare = choice == CoreChoice::automatic && CPU_COUNT(&cores.spare) > 0;
  const cpu_set_t& chosen = has_spare ? cores.spare : cores.taken;
  const auto workers = std::clamp<std::size_t>(CPU_COUNT(&chosen), 1, where.members.size());
  std::vector<std::string> words{daemon_program(),        "--node",  "--workers",
                                 std::to_string(workers), "--cores", format_cores(chosen)};
  if (has_spare) words.emplace_back("--own-cores");
  return words;
}

SocketAddress address_for(std::uint64_t name) {
  return SocketAddress::local(fmt::format("sidelaned-{:016x}", name));
}

Channel connect_to(std::uint64_t name) {
  Connecting connecting(address_for(name));
  if (const int error = connecting.result(); error != 0)
    fail(SIDELANE_UNAVAILABLE, "cannot reach this host's sidelaned: {}", error_text(error));
  return Channel(std::move(connecting.socket()));
}

}  // namespace

std::string daemon_program() {
  Dl_info symbol{};
  link_map* object = nullptr;
  dladdr1(reinterpret_cast<void*>(&daemon_program), &symbol, reinterpret_cast<void**>(&object),
          RTLD_DL_LINKMAP);
  std::error_code ignored;
  const bool is_library = object != nullptr && object->l_name[0] != '\0';
  const fs::path directory =
      fs::canonical(is_library ? object->l_name : "/proc/self/exe", ignored).parent_path();
  // Programs with the core linked in lie in bin, or in a directory below the libraries.
  for (const char* way : {SIDELANE_LIB_TO_BIN, ".", "../" SIDELANE_LIB_TO_BIN}) {
    const fs::path program = (directory / way / "sidelaned").lexically_normal();
    if (access(program.c_str(), X_OK) == 0) return program;
    if (is_library) break;
  }
  return "sidelaned";
}

Channel reach_node_daemon(const Bootstrap& bootstrap, const HostMap& where, const HostCores& cores,
                          CoreChoice choice) {
  const Key key(bootstrap.gather(Key::nonce())[0]);
  const std::uint64_t name = bootstrap.gather(random_number())[where.members[0]];
  std::optional<Channel> channel;
  const auto be_admitted = [&] {
    try {
      seek_admission(*channel, key, Clock::now() + time_to_start);
    } catch (const Error& error) {
      fail(SIDELANE_UNAVAILABLE, "{} has not started: {}", daemon_program(), error.what());
    }
  };
  bootstrap.run_or_fail_all([&] {
    if (where.member != 0) return;
    {
      const FileDescriptor listener = listen_on(address_for(name));
      channel.emplace(connect_to(name));  // first, so that the daemon ends even if we do now
      spawn(command_line(where, cores, choice), listener, key);
    }
    be_admitted();
  });
  bootstrap.run_or_fail_all([&] {
    if (where.member == 0) return;
    channel.emplace(connect_to(name));
    be_admitted();
  });
  return std::move(*channel);
}

}  // namespace sidelane::core
