#pragma once

#include <string>

namespace sidelane::core {

// What sidelane_last_error() returns on this thread.
inline std::string& last_error() {
  thread_local std::string text;
  return text;
}

}  // namespace sidelane::core
