// The memory in which a host's ranks run blocking collectives: a control block for each rank of each team,
// and chunks for their payloads. It grows as needed, so no team ever goes without. Any thread may call.
#pragma once

#include <memory>
#include <mutex>

#include "bootstrap/host_map.hpp"
#include "engine/shm_collectives/control_block.hpp"
#include "engine/shm_collectives/tree.hpp"
#include "transport/shm/shared_file.hpp"

namespace sidelane::core {

class HostSegment {
 public:
  // One team's control blocks. They are free again when all its ranks have let go.
  class Lease {
   public:
    // The first of the team's ranks to come takes blocks for all, so nobody waits.
    Lease(std::shared_ptr<HostSegment> segment, std::uint64_t team, std::size_t ranks);
    Lease(const Lease&) = delete;
    ~Lease();

    [[nodiscard]] bool have_all_finished(std::uint64_t call) const;

    std::vector<ControlBlock*> blocks;  // by the team's ranks on this host

   private:
    std::shared_ptr<HostSegment> segment_;
    std::uint64_t team_;
  };

  static std::size_t bytes_for(const HostMap& where);
  // For the host's first rank, before any other has the memory. It alone says whether the host is
  // oversubscribed, since the trees follow from that.
  static void prepare(std::span<std::byte> memory, const HostMap& where, bool is_oversubscribed);

  // It lies at `offset` in the file's fixed part.
  HostSegment(std::shared_ptr<const SharedFile> file, std::size_t offset, const HostMap& where);
  HostSegment(const HostSegment&) = delete;

  [[nodiscard]] const Hosts& hosts() const { return hosts_; }
  [[nodiscard]] bool is_oversubscribed() const { return is_oversubscribed_; }
  [[nodiscard]] Locality locality(Peer peer) const;

  // The first of as many as a rank has slots, which are the caller's for good. They follow one another, since
  // a processor reads on past a chunk's end, and must not take lines from another writer.
  Place allocate_chunks();
  std::byte* at(Place place) {
    const std::size_t offset = static_cast<std::size_t>(place) * line_pair_bytes;
    return offset < first_extents_.size() ? &first_extents_[offset] : in_later_extent(offset);
  }

  // Tells peers that this rank will make no more calls.
  void close();
  [[nodiscard]] bool is_closed() const { return own_closed_->load(std::memory_order_relaxed); }
  [[nodiscard]] bool is_gone(Peer peer) const;

 private:
  struct Header;
  struct RankHeader;
  struct Unit;
  class Lock;

  [[nodiscard]] std::size_t member_of(Peer peer) const;
  [[nodiscard]] RankHeader& rank_header(std::size_t member) const;
  std::byte* in_later_extent(std::size_t offset);
  Unit& unit(Place place);
  // These two under the lock.
  Place allocate(std::size_t bytes);
  Place& link_to(std::uint64_t team);

  Hosts hosts_;
  std::vector<int> members_;
  std::shared_ptr<const SharedFile> file_;
  Header& header_;
  std::span<std::byte> first_extents_;
  std::atomic<bool>* own_closed_;
  bool is_oversubscribed_;

  std::mutex mutex_;
  std::vector<Mapping> later_extents_;  // each is mapped when it is first used here
};

}  // namespace sidelane::core
