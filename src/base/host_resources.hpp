// What the host has for this process.
#pragma once

#include <cstddef>

namespace sidelane::core {

// The pattern is a shell's, with braces.
bool has_file(const char* pattern);

// Raises the soft limit on descriptors by this many, so that the program keeps its share. Throws if even the
// hard limit leaves no room for them.
void reserve_descriptors(std::size_t count);

}  // namespace sidelane::core
