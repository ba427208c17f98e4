// Runs blocking collectives of a team on several hosts in three phases: in shared memory to each host's
// leader, among the leaders on the executor, and in shared memory again. One message crosses the network
// where a flat algorithm would send one for each rank. A root leads its own host, so that no rank waits for
// it in a reduction and it waits for none in a broadcast. Otherwise a host's first rank leads.
#pragma once

#include "engine/backend.hpp"
#include "engine/shm_collectives/host_collectives.hpp"

#include <map>

namespace sidelane::core {

class HierarchicalBackend {
 public:
  HierarchicalBackend(const HostResources& resources, ProgressDriver& engine, RouteTables& routes,
                      const TeamState& team, std::uint64_t series);

  // As ExecutorBackend::run().
  void run(Operation& call, const WaitPolicy& policy);

 private:
  [[nodiscard]] bool leads() const { return host_.rank() == leader_; }
  [[nodiscard]] RankSpan<int> local_ranks() const { return hosts_.members(own_host_); }
  const std::shared_ptr<TeamState>& leaders_with(int root);
  // Calls `visit` with each rank and the offset of its block, where the blocks are sorted by host.
  void for_each_by_host(const Partition& blocks, const auto& visit) const;
  void sizes_by_host(const Partition& blocks, Partition& sizes) const;

  void describe_between_hosts(Collective collective, std::span<const std::byte> send,
                              std::span<std::byte> receive);
  void run_between_hosts();
  void gather_to_leader(PackedBuffer own, std::byte* all, const Partition& blocks, bool is_regular);

  void reduce();
  void allgather();
  void alltoall();

  ProgressDriver& engine_;
  RouteTables& routes_;
  ExecutorBackend executor_{engine_};
  Hosts hosts_;  // the team's ranks, by the memory that they share
  int own_host_;
  HostCollectives host_;
  std::uint64_t leaders_series_;
  std::map<int, std::shared_ptr<TeamState>> leaders_;  // by the root among them
  Operation between_;
  Partition all_sizes_;
  Partition local_sizes_;

  // Of the call that is running.
  const Descriptor* call_ = nullptr;
  const WaitPolicy* policy_ = nullptr;
  int leader_ = 0;  // by its number on this host
  bool has_run_between_hosts_ = false;
};

}  // namespace sidelane::core
