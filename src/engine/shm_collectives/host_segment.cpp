#include "engine/shm_collectives/host_segment.hpp"

#include <pthread.h>

#include <algorithm>
#include <cstring>

#include "base/error.hpp"

namespace sidelane::core {
namespace {

// The file's fixed part has an extent for each rank and one more, which is all that most jobs use. All ranks
// allocate from the same extents: with one of its own, each would cost every peer a page table.
constexpr std::size_t extent_bytes = 4 * MiB;
constexpr std::size_t most_later_extents = 8192;
constexpr std::size_t half_page = 2 * KiB;

}  // namespace

struct HostSegment::RankHeader {
  Locality locality;
  std::atomic<bool> is_closed;
};

// The ranks' headers follow it.
struct HostSegment::Header {
  static std::size_t bytes_for(const HostMap& where) {
    return round_up(sizeof(Header) + where.members.size() * sizeof(RankHeader), page_size());
  }

  bool is_oversubscribed;
  pthread_mutex_t mutex;  // of all the rest, and of the units' links
  std::uint64_t used_bytes;
  Place free_units;
  std::array<Place, 4096> teams;                                // a hash table of their first units
  std::array<std::uint64_t, most_later_extents> later_extents;  // offsets in the file
};

struct HostSegment::Unit {
  ControlBlock block;
  Place next;  // the unit of the team's next rank, or the next free one
  // In a team's first unit.
  Place next_team;
  std::uint32_t holders;  // ranks that have not let go yet
  std::uint64_t team;
};

class HostSegment::Lock {
 public:
  explicit Lock(const HostSegment& segment) : mutex_(&segment.header_.mutex) {
    // A rank that died in here is found out by those that wait for it.
    if (pthread_mutex_lock(mutex_) == EOWNERDEAD) pthread_mutex_consistent(mutex_);
  }
  Lock(const Lock&) = delete;
  ~Lock() { pthread_mutex_unlock(mutex_); }

 private:
  pthread_mutex_t* mutex_;
};

std::size_t HostSegment::bytes_for(const HostMap& where) {
  return Header::bytes_for(where) + (where.members.size() + 1) * extent_bytes;
}

HostSegment::HostSegment(std::shared_ptr<const SharedFile> file, std::size_t offset, const HostMap& where)
    : hosts_(where.hosts),
      members_(where.members),
      file_(std::move(file)),
      header_(*reinterpret_cast<Header*>(&file_->fixed_part()[offset])),
      first_extents_(file_->fixed_part().subspan(offset, bytes_for(where)).subspan(Header::bytes_for(where))),
      own_closed_(&rank_header(where.member).is_closed),
      is_oversubscribed_(header_.is_oversubscribed) {}

void HostSegment::prepare(std::span<std::byte> memory, const HostMap& where, bool is_oversubscribed) {
  auto* header = reinterpret_cast<Header*>(memory.data());
  header->is_oversubscribed = is_oversubscribed;
  header->used_bytes = half_page;  // so that nothing lies at Place::none
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
  pthread_mutex_init(&header->mutex, &attributes);
  pthread_mutexattr_destroy(&attributes);

  // Otherwise no team has levels, and reading the topology takes time.
  if (where.cores.size() <= most_in_a_group) return;
  auto* rank = reinterpret_cast<RankHeader*>(header + 1);
  for (const Locality& locality : locate(where.cores)) (rank++)->locality = locality;
}

std::size_t HostSegment::member_of(Peer peer) const {
  return std::lower_bound(members_.begin(), members_.end(), static_cast<int>(peer)) - members_.begin();
}

HostSegment::RankHeader& HostSegment::rank_header(std::size_t member) const {
  return reinterpret_cast<RankHeader*>(&header_ + 1)[member];
}

Locality HostSegment::locality(Peer peer) const { return rank_header(member_of(peer)).locality; }

void HostSegment::close() { own_closed_->store(true, std::memory_order_release); }

bool HostSegment::is_gone(Peer peer) const {
  const std::size_t member = member_of(peer);
  return rank_header(member).is_closed.load(std::memory_order_acquire) || !file_->is_alive(member);
}

// Whoever has been told of a place also sees its extent's offset, which was written before.
std::byte* HostSegment::in_later_extent(std::size_t offset) {
  const std::size_t extent = (offset - first_extents_.size()) / extent_bytes;
  const std::lock_guard lock(mutex_);
  if (extent >= later_extents_.size()) later_extents_.resize(extent + 1);
  if (later_extents_[extent].size() == 0)
    later_extents_[extent] = Mapping(file_->file(), header_.later_extents[extent], extent_bytes);
  return later_extents_[extent].data() + offset % extent_bytes;
}

HostSegment::Unit& HostSegment::unit(Place place) { return *reinterpret_cast<Unit*>(at(place)); }

Place HostSegment::allocate(std::size_t bytes) {
  // Programs' large buffers start near a page's start, and a copy between like offsets in a page is slow.
  const auto skewed = [&](std::uint64_t start) { return bytes > half_page ? start | half_page : start; };
  std::uint64_t start = skewed(header_.used_bytes);
  if (start % extent_bytes + bytes > extent_bytes) start = skewed(round_up(start, extent_bytes));
  if (start >= first_extents_.size()) {
    const std::size_t extent = (start - first_extents_.size()) / extent_bytes;
    if (extent == most_later_extents)
      fail(SIDELANE_NO_MEMORY, "this host's teams have used up their shared memory");
    if (header_.later_extents[extent] == 0) header_.later_extents[extent] = file_->grow(extent_bytes);
  }
  header_.used_bytes = start + bytes;
  return static_cast<Place>(start / line_pair_bytes);
}

Place HostSegment::allocate_chunks() {
  const Lock lock(*this);
  return allocate(slot_count * slot_chunk_bytes);
}

// It holds Place::none if the team is unknown.
Place& HostSegment::link_to(std::uint64_t team) {
  Place* link = &header_.teams[team % header_.teams.size()];
  while (*link != Place::none && unit(*link).team != team) link = &unit(*link).next_team;
  return *link;
}

HostSegment::Lease::Lease(std::shared_ptr<HostSegment> segment, std::uint64_t team, std::size_t ranks)
    : segment_(std::move(segment)), team_(team) {
  static_assert(sizeof(Unit) == half_page);
  HostSegment& host = *segment_;
  const Lock lock(host);
  Place& link = host.link_to(team);
  if (link == Place::none) {
    Place first = Place::none;
    for (std::size_t rank = 0; rank < ranks; ++rank) {
      Place& free = host.header_.free_units;
      const Place taken =
          free == Place::none ? host.allocate(sizeof(Unit)) : std::exchange(free, host.unit(free).next);
      host.unit(taken).next = std::exchange(first, taken);
    }
    host.unit(first).team = team;
    host.unit(first).holders = ranks;
    link = first;
  }
  for (Place place = link; place != Place::none; place = host.unit(place).next)
    blocks.push_back(&host.unit(place).block);
}

// The lock orders each rank's last reads before the zeroing, and that before the next team's first writes.
HostSegment::Lease::~Lease() {
  HostSegment& host = *segment_;
  const Lock lock(host);
  Place& link = host.link_to(team_);
  if (--host.unit(link).holders > 0) return;
  for (Place place = std::exchange(link, host.unit(link).next_team); place != Place::none;) {
    Unit& unit = host.unit(place);
    const Place next = unit.next;
    std::memset(static_cast<void*>(&unit), 0, sizeof unit);
    unit.next = std::exchange(host.header_.free_units, std::exchange(place, next));
  }
}

bool HostSegment::Lease::have_all_finished(std::uint64_t call) const {
  return std::all_of(blocks.begin(), blocks.end(), [&](const ControlBlock* block) {
    const std::uint64_t current = block->call.load(std::memory_order_acquire);
    return current > call ||
           (current == call && block->position.load(std::memory_order_acquire) == ControlBlock::finished);
  });
}

}  // namespace sidelane::core
