// A rank's descriptors, as the daemon keeps them. Nothing in them is believed before it has been checked
// here.
#pragma once

#include <map>

#include "engine/operation.hpp"
#include "remote/daemon/accounting.hpp"
#include "remote/protocol/fields.hpp"

namespace sidelane::daemon {

using BufferTable = std::map<std::uint64_t, std::shared_ptr<const Mapping>>;

struct RankBuffer {
  struct Run {
    std::uint64_t start;  // in the stream
    std::uint64_t bytes;
    RemoteMemory place;
    std::shared_ptr<const Mapping> shared;  // if so, the address is an offset into it
  };

  [[nodiscard]] const Run& run_at(std::uint64_t offset) const;

  std::uint64_t bytes = 0;
  std::vector<std::byte> carried;
  std::vector<Run> runs;
};

struct Request : Operation {
  [[nodiscard]] const RankBuffer& buffer(Space space) const { return space == Space::send ? sent : received; }
  // What the descriptor takes, and an estimate for the schedule, before there is one.
  [[nodiscard]] std::uint64_t memory_to_plan() const;
  // Without the schedule, which operations share.
  [[nodiscard]] std::uint64_t memory_to_run() const;
  [[nodiscard]] std::uint64_t memory_of_schedule() const;
  // Throws if a step lies outside the buffers. Notes whether any writes to them.
  void check_schedule();

  [[nodiscard]] std::uint64_t memory_of_descriptor() const;

  RankBuffer sent;
  RankBuffer received;
  bool writes = false;
  bool is_posted = false;  // as opposed to held
  std::optional<MemoryAccount::Charge> charge;
};

// Both throw for what no rank would send. `shared` is null on a DPU, where keys are libfabric's.
std::shared_ptr<TeamState> read_team(const control::Team& team, Peer self, const Hosts& job,
                                     RouteTables& routes);
void read_post(const control::Post& post, const BufferTable* shared, Request& request);

}  // namespace sidelane::daemon
