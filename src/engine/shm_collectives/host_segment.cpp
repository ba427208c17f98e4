#include "engine/shm_collectives/host_segment.hpp"

#include <pthread.h>

#include <algorithm>
#include <cstring>

#include "base/error.hpp"

namespace sidelane::core {
namespace {

// A unit's number is its member's times units_per_rank, plus its place in that rank's pools.
constexpr std::array pools{HostSegment::large_pool, HostSegment::small_pool};
constexpr std::uint32_t units_per_rank = pools[0].units + pools[1].units;
constexpr std::uint32_t no_unit = ~std::uint32_t{0};

constexpr std::size_t pool_of(std::uint32_t unit) { return unit % units_per_rank < pools[0].units ? 0 : 1; }
constexpr std::uint32_t first_of_pool(std::size_t member, std::size_t pool) {
  return member * units_per_rank + pool * pools[0].units;
}
constexpr std::size_t unit_bytes(std::size_t pool) {
  return round_up(2 * KiB + slot_count * pools[pool].chunk_bytes, 4 * KiB);
}

// The ranks' headers come first, then the first unit of each rank, then the second of each, and so on. Were a
// rank's units together, each rank would need a page table for every peer, and those would grow with the
// square.
constexpr std::size_t header_bytes = 4 * KiB;
constexpr std::size_t rank_header_bytes = 68 * KiB;  // with its units' records

}  // namespace

struct HostSegment::Header {
  pthread_mutex_t mutex;  // of the records and the free lists
};

struct HostSegment::UnitRecord {
  std::uint64_t team;     // in the unit of a team's first rank, while that has holders
  std::uint32_t next;     // the unit of the team's next rank, or the next free one
  std::uint32_t holders;  // ranks that have not let go yet
};

struct HostSegment::RankHeader {
  struct PoolState {
    std::uint32_t ever_used;
    std::uint32_t free_count;
    std::uint32_t first_free;
  };

  Locality locality;
  std::atomic<bool> is_closed;
  // Once a team that this rank is first in has gone without, all later ones do. Otherwise a late rank of that
  // team might get units that its peers do not use.
  bool refuses_teams;
  std::array<PoolState, pools.size()> pool_states;
  std::array<UnitRecord, units_per_rank> records;
};

class HostSegment::Lock {
 public:
  explicit Lock(const HostSegment& segment)
      : mutex_(&reinterpret_cast<Header*>(segment.memory_.data())->mutex) {
    // A rank that died in here is found out by those that wait for it.
    if (pthread_mutex_lock(mutex_) == EOWNERDEAD) pthread_mutex_consistent(mutex_);
  }
  Lock(const Lock&) = delete;
  ~Lock() { pthread_mutex_unlock(mutex_); }

 private:
  pthread_mutex_t* mutex_;
};

std::size_t HostSegment::bytes_for(const HostMap& where) {
  return header_bytes + where.members.size() * (rank_header_bytes + pools[0].units * unit_bytes(0) +
                                                pools[1].units * unit_bytes(1));
}

HostSegment::HostSegment(std::shared_ptr<const SharedFile> file, std::size_t offset, const HostMap& where)
    : hosts_(where.hosts),
      members_(where.members),
      file_(std::move(file)),
      memory_(file_->fixed_part().subspan(offset)),
      own_closed_(&rank_header(where.member).is_closed) {
  cpu_set_t any{};
  for (const cpu_set_t& cores : where.cores) CPU_OR(&any, &any, &cores);
  is_oversubscribed_ = CPU_COUNT(&any) < std::ssize(members_);
}

void HostSegment::prepare(std::span<std::byte> memory, const HostMap& where) {
  static_assert(sizeof(RankHeader) <= rank_header_bytes);
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
  pthread_mutex_init(&reinterpret_cast<Header*>(memory.data())->mutex, &attributes);
  pthread_mutexattr_destroy(&attributes);
  if (where.cores.size() <= most_in_a_group)
    return;  // no team has levels, and reading the topology takes time
  const std::vector<Locality> localities = locate(where.cores);
  for (std::size_t member = 0; member < localities.size(); ++member)
    reinterpret_cast<RankHeader*>(&memory[header_bytes + member * rank_header_bytes])->locality =
        localities[member];
}

std::size_t HostSegment::member_of(Peer peer) const {
  return std::lower_bound(members_.begin(), members_.end(), static_cast<int>(peer)) - members_.begin();
}

HostSegment::RankHeader& HostSegment::rank_header(std::size_t member) const {
  return *reinterpret_cast<RankHeader*>(&memory_[header_bytes + member * rank_header_bytes]);
}

HostSegment::UnitRecord& HostSegment::record(std::uint32_t unit) const {
  return rank_header(unit / units_per_rank).records[unit % units_per_rank];
}

ControlBlock* HostSegment::block(std::uint32_t unit) const {
  const std::size_t large = std::min(unit % units_per_rank, pools[0].units);
  const std::size_t before =
      rank_header_bytes + large * unit_bytes(0) + (unit % units_per_rank - large) * unit_bytes(1);
  return reinterpret_cast<ControlBlock*>(
      &memory_[header_bytes + members_.size() * before + unit / units_per_rank * unit_bytes(pool_of(unit))]);
}

Locality HostSegment::locality(Peer peer) const { return rank_header(member_of(peer)).locality; }

void HostSegment::close() { own_closed_->store(true, std::memory_order_release); }

bool HostSegment::is_gone(Peer peer) const {
  const std::size_t member = member_of(peer);
  return rank_header(member).is_closed.load(std::memory_order_acquire) || !file_->is_alive(member);
}

std::optional<std::uint32_t> HostSegment::find(std::uint64_t team, std::size_t first_member) const {
  for (std::size_t pool = 0; pool < pools.size(); ++pool) {
    const std::uint32_t first = first_of_pool(first_member, pool);
    for (std::uint32_t unit = first; unit < first + rank_header(first_member).pool_states[pool].ever_used;
         ++unit) {
      if (record(unit).holders > 0 && record(unit).team == team) return unit;
    }
  }
  return std::nullopt;
}

std::optional<std::uint32_t> HostSegment::allocate(std::uint64_t team, std::span<const Peer> ranks) {
  const auto has_room = [&](std::size_t pool) {
    return std::all_of(ranks.begin(), ranks.end(), [&](Peer peer) {
      const RankHeader::PoolState& state = rank_header(member_of(peer)).pool_states[pool];
      return state.free_count > 0 || state.ever_used < pools[pool].units;
    });
  };
  const std::size_t pool = has_room(0) ? 0 : 1;
  bool& refuses = rank_header(member_of(ranks[0])).refuses_teams;
  refuses = refuses || !has_room(pool);
  if (refuses) return std::nullopt;

  std::uint32_t unit = no_unit;
  for (auto peer = ranks.rbegin(); peer != ranks.rend(); ++peer) {
    RankHeader::PoolState& state = rank_header(member_of(*peer)).pool_states[pool];
    const std::uint32_t next = unit;
    if (state.free_count > 0) {
      --state.free_count;
      unit = std::exchange(state.first_free, record(state.first_free).next);
    } else {
      unit = first_of_pool(member_of(*peer), pool) + state.ever_used++;
    }
    record(unit) = {0, next, 0};
  }
  record(unit).team = team;
  record(unit).holders = ranks.size();
  return unit;
}

std::unique_ptr<HostSegment::Lease> HostSegment::attach(std::uint64_t team, std::span<const Peer> ranks) {
  const Lock lock(*this);
  std::optional<std::uint32_t> unit = find(team, member_of(ranks[0]));
  if (!unit) unit = allocate(team, ranks);
  return unit ? std::make_unique<Lease>(*this, *unit) : nullptr;
}

// The lock orders each rank's last reads before the zeroing, and that before the next team's first writes.
void HostSegment::release(std::uint32_t first_unit) {
  const Lock lock(*this);
  if (--record(first_unit).holders > 0) return;
  for (std::uint32_t unit = first_unit; unit != no_unit;) {
    std::memset(static_cast<void*>(block(unit)), 0, sizeof(ControlBlock));
    RankHeader::PoolState& state = rank_header(unit / units_per_rank).pool_states[pool_of(unit)];
    ++state.free_count;
    const std::uint32_t next = std::exchange(record(unit).next, state.first_free);
    state.first_free = std::exchange(unit, next);
  }
}

HostSegment::Lease::Lease(HostSegment& segment, std::uint32_t first_unit)
    : segment_(segment), first_unit_(first_unit) {
  for (std::uint32_t unit = first_unit; unit != no_unit; unit = segment.record(unit).next)
    blocks.push_back(segment.block(unit));
}

HostSegment::Lease::~Lease() { segment_.release(first_unit_); }

std::size_t HostSegment::Lease::chunk_bytes() const { return pools[pool_of(first_unit_)].chunk_bytes; }

}  // namespace sidelane::core
