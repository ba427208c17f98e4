#pragma once

#include <array>
#include <string_view>

namespace sidelane::core {

// What sidelane_last_error() returns on this thread. It has no destructor, as calls may fail while a thread
// ends.
inline thread_local std::array<char, 4096> last_error;

inline void set_last_error(std::string_view text) {
  last_error[text.copy(last_error.data(), last_error.size() - 1)] = 0;
}

}  // namespace sidelane::core
