// What the host has for this process.
#pragma once

#include <cstddef>
#include <string>

namespace sidelane::core {

// The pattern is a shell's, with braces.
bool has_file(const char* pattern);

// Whether an MPI library can use RDMA here: a port is up, and this process may be given its device. `root` is
// where /sys and /dev are.
bool has_rdma_link(const std::string& root = "");

// How many cores' worth of time the process's control groups allow. Infinite without a quota.
double processor_quota();

// Raises the soft limit on descriptors by this many, so that the program keeps its share. Throws if even the
// hard limit leaves no room for them.
void reserve_descriptors(std::size_t count);

}  // namespace sidelane::core
