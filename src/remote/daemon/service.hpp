// How this sidelaned was asked to serve.
#pragma once

#include <string>

#include "base/system.hpp"
#include "remote/protocol/key.hpp"

namespace sidelane::daemon {

using namespace core;

// Of a client's first message, which the service holds before any job's limits do.
inline constexpr std::uint64_t longest_introduction = 1 * MiB;

struct Limits {
  std::uint64_t clients = 1024;
  std::uint64_t message_bytes = 64 * MiB;
  std::uint64_t operations = 1 << 20;       // in flight, for each rank
  std::uint64_t memory_bytes = 4096 * MiB;  // for each rank
};

struct Service {
  Key key;
  bool is_node = false;
  bool has_own_cores = false;
  std::string devices;      // as SIDELANE_INTERFACE
  std::size_t workers = 1;  // for each job
  Limits limits;
  int peer_workers = 1;  // for each rank

  // A node daemon writes to a job's own output, and leaves the talking to the ranks.
  void log(std::string_view line) const;
};

bool is_readable(const FileDescriptor& file);

}  // namespace sidelane::daemon
