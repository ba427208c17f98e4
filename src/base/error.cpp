#include "base/error.hpp"

#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <system_error>
#include <thread>

#include "base/launcher.hpp"
#include "base/text.hpp"

namespace sidelane::core {
namespace {

// When a job aborts, Hydra drops what it has not yet read from the ranks' pipes, which may be the reason.
void wait_until_stderr_is_read() {
  using namespace std::chrono_literals;
  struct stat file {};
  if (std::fflush(stderr) != 0 || fstat(STDERR_FILENO, &file) != 0 || !S_ISFIFO(file.st_mode)) return;
  const auto deadline = std::chrono::steady_clock::now() + 2s;
  int unread = 0;
  while (ioctl(STDERR_FILENO, FIONREAD, &unread) == 0 && unread > 0 &&
         std::chrono::steady_clock::now() < deadline)
    std::this_thread::sleep_for(200us);
}

}  // namespace

void fail_system_call(std::string_view what) {
  const int code = errno;
  fail(code == ENOMEM || code == ENOSPC ? SIDELANE_NO_MEMORY : SIDELANE_UNAVAILABLE, "{}: {}", what,
       error_text(code));
}

std::string error_text(int error_number) { return std::generic_category().message(error_number); }

Error current_error() {
  try {
    throw;
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return {SIDELANE_NO_MEMORY, "out of memory"};
  } catch (const std::exception& error) {
    return {SIDELANE_INTERNAL, error.what()};
  }
}

void say(std::string_view text) {
  std::string lines;
  for (const std::string_view line : split(text, "\n")) lines += fmt::format("sidelane: {}\n", line);
  std::fputs(lines.c_str(), stderr);
  if (is_started_by_hydra()) wait_until_stderr_is_read();
}

void panic(std::string_view what) {
  say(fmt::format("internal error: {}", what));
  std::abort();
}

}  // namespace sidelane::core
