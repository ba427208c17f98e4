// Raising errors and telling the user.
#pragma once

#include <fmt/core.h>
#include <sidelane/types.hpp>

#include <string_view>

namespace sidelane::core {

template <class... Args>
[[noreturn]] void fail(sidelane_status status, fmt::format_string<Args...> format, Args&&... args) {
  throw Error(status, fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
[[noreturn]] void reject(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(SIDELANE_INVALID_ARGUMENT, fmt::format(format, std::forward<Args>(args)...));
}

// Throws for the system call that has just set errno.
[[noreturn]] void fail_system_call(std::string_view what);

std::string error_text(int error_number);

// The exception being handled, whatever its type.
Error current_error();

// Prints to standard error in one write, each line starting with "sidelane: ".
void say(std::string_view text);

// For a broken invariant, which is a bug in Sidelane and never the user's doing.
[[noreturn]] void panic(std::string_view what);

}  // namespace sidelane::core
