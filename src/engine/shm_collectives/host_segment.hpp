// The memory in which a host's ranks run blocking collectives: a bounded pool for each rank, from which a
// team gets a unit on each of its ranks. Pages cost nothing until they are used. Any thread may call.
#pragma once

#include <memory>

#include "bootstrap/host_map.hpp"
#include "engine/shm_collectives/control_block.hpp"
#include "engine/shm_collectives/tree.hpp"
#include "transport/shm/shared_file.hpp"

namespace sidelane::core {

class HostSegment {
 public:
  // A unit is a control block and a chunk for each slot. A rank has a few large units, and then small ones.
  struct Pool {
    std::uint32_t units;
    std::uint32_t chunk_bytes;
  };
  static constexpr Pool large_pool{128, 32 * KiB};
  static constexpr Pool small_pool{3968, 256};

  // One team's units. They are free again when all its ranks have let go.
  class Lease {
   public:
    Lease(HostSegment& segment, std::uint32_t first_unit);
    Lease(const Lease&) = delete;
    ~Lease();

    [[nodiscard]] std::size_t chunk_bytes() const;
    // By the team's ranks on this host.
    std::vector<ControlBlock*> blocks;
    static std::byte* chunks_of(ControlBlock* block) { return reinterpret_cast<std::byte*>(block) + 2 * KiB; }

   private:
    HostSegment& segment_;
    std::uint32_t first_unit_;
  };

  static std::size_t bytes_for(const HostMap& where);
  // For the host's first rank, before any other has the memory.
  static void prepare(std::span<std::byte> memory, const HostMap& where);
  // It lies at `offset` in the file's fixed part.
  HostSegment(std::shared_ptr<const SharedFile> file, std::size_t offset, const HostMap& where);
  HostSegment(const HostSegment&) = delete;

  [[nodiscard]] const Hosts& hosts() const { return hosts_; }
  [[nodiscard]] bool is_oversubscribed() const { return is_oversubscribed_; }
  [[nodiscard]] Locality locality(Peer peer) const;

  // The first of the team's ranks to come takes units for all, so nobody waits. Null, for all of them, if a
  // pool has run out.
  std::unique_ptr<Lease> attach(std::uint64_t team, std::span<const Peer> ranks);

  // Tells peers that this rank will make no more calls.
  void close();
  [[nodiscard]] bool is_closed() const { return own_closed_->load(std::memory_order_relaxed); }
  [[nodiscard]] bool is_gone(Peer peer) const;

 private:
  struct Header;
  struct RankHeader;
  struct UnitRecord;
  class Lock;

  [[nodiscard]] std::size_t member_of(Peer peer) const;
  [[nodiscard]] RankHeader& rank_header(std::size_t member) const;
  [[nodiscard]] UnitRecord& record(std::uint32_t unit) const;
  [[nodiscard]] ControlBlock* block(std::uint32_t unit) const;
  [[nodiscard]] std::optional<std::uint32_t> find(std::uint64_t team, std::size_t first_member) const;
  std::optional<std::uint32_t> allocate(std::uint64_t team, std::span<const Peer> ranks);
  void release(std::uint32_t first_unit);

  Hosts hosts_;
  std::vector<int> members_;
  std::shared_ptr<const SharedFile> file_;
  std::span<std::byte> memory_;
  std::atomic<bool>* own_closed_;
  bool is_oversubscribed_ = false;
};

}  // namespace sidelane::core
