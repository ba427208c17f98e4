#include "base/error.hpp"

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <system_error>

#include "base/text.hpp"

namespace sidelane::core {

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
}

void panic(std::string_view what) {
  say(fmt::format("internal error: {}", what));
  std::abort();
}

}  // namespace sidelane::core
