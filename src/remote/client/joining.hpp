// A rank's side of setting up an engine in another process.
#pragma once

#include "bootstrap/host_map.hpp"
#include "config/configuration.hpp"
#include "remote/client/buffer_exporter.hpp"
#include "remote/protocol/channel.hpp"

namespace sidelane::core {

struct Joined {
  Hosts hosts;
  std::string transports;
  bool has_our_long_double = true;  // every rank's engine
  bool is_over_tcp = false;
  Clock::duration clock_ahead{};  // of ours; measured only for a trace
  FileDescriptor process;         // a node daemon's
  Key::Bytes secret{};            // the same on all ranks
};

// Collective. The engines have no way to each other yet, so the ranks do their gathering for them.
Joined join_engine(const Bootstrap& bootstrap, const HostMap& where, const Configuration& settings,
                   Channel& channel, BufferExporter& exporter);

}  // namespace sidelane::core
