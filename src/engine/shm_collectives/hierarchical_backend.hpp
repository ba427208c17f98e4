// Runs the small blocking collectives of a team on several hosts in three phases: in shared memory to each
// host's first rank, among those leaders on the executor, and in shared memory again. One message crosses the
// network where a flat algorithm would send one for each rank.
#pragma once

#include "algorithms/selection.hpp"
#include "engine/backend.hpp"
#include "engine/shm_collectives/host_collectives.hpp"

namespace sidelane::core {

class HierarchicalBackend final : public CollectiveBackend {
 public:
  // `hosts` groups the team's ranks by the memory that they share.
  HierarchicalBackend(HostResources resources, const Selection& selection, ProgressDriver& engine,
                      Hosts hosts)
      : resources_(std::move(resources)), selection_(selection), engine_(engine), hosts_(std::move(hosts)) {}

  [[nodiscard]] Kind kind() const override { return Kind::hierarchical; }
  bool takes(const Descriptor& call, const WaitPolicy& policy) override;
  void run(Operation& call, const WaitPolicy& policy) override;

 private:
  enum class State { not_set_up, ready, without_memory };

  [[nodiscard]] bool is_small(const Shape& shape) const;
  void set_up(const Descriptor& call, const WaitPolicy& policy);
  [[nodiscard]] bool leads() const { return host_->rank() == 0; }
  [[nodiscard]] RankSpan<int> local_ranks() const { return hosts_.members(own_host_); }
  // The root's number on this host, if it is here.
  [[nodiscard]] std::optional<int> local_root() const;
  // Calls `visit` with each rank and the offset of its block, where the blocks are sorted by host.
  void for_each_by_host(const Partition& blocks, const auto& visit) const;
  void sizes_by_host(const Partition& blocks, Partition& sizes) const;

  void describe_between_hosts(Collective collective, std::span<const std::byte> send,
                              std::span<std::byte> receive);
  void run_between_hosts();
  void transfer(std::byte* data, std::uint64_t bytes, int from, int to);
  void gather_to_leader(PackedBuffer own, std::byte* all, const Partition& blocks, bool is_regular);
  void scatter_from_leader(std::byte* all, PackedBuffer own, std::uint64_t block);

  void broadcast();
  void reduce();
  void allgather();
  void gather();
  void scatter();
  void alltoall();

  HostResources resources_;
  const Selection& selection_;
  ProgressDriver& engine_;
  ExecutorBackend executor_{engine_};
  Hosts hosts_;
  State state_ = State::not_set_up;
  int calls_before_set_up_ = 0;
  int own_host_ = 0;
  std::unique_ptr<HostCollectives> host_;
  Operation between_;  // on the team of the leaders
  std::uint64_t leaders_series_ = 0;
  Partition all_sizes_;
  Partition local_sizes_;

  // Of the call that is running.
  const Descriptor* call_ = nullptr;
  const WaitPolicy* policy_ = nullptr;
  bool has_run_between_hosts_ = false;
};

}  // namespace sidelane::core
