// A rank's chunks of shared memory, which all its teams use, so that memory does not grow with the teams. A
// team keeps a chunk from call to call. Beyond the first 4 MiB, the pool takes a chunk back when another team
// needs one and all have read it. Any thread may call.
#pragma once

#include "engine/shm_collectives/host_segment.hpp"

namespace sidelane::core {

class PayloadPool {
 public:
  using Team = std::shared_ptr<const HostSegment::Lease>;

  class Loan {
   public:
    Loan(Place start, std::byte* address, Team team, std::uint64_t call, bool is_revocable)
        : place(start), data(address), team_(std::move(team)), call_(call), is_revocable_(is_revocable) {}

    // For use in this call. False if the pool has taken the chunk back.
    bool renew(std::uint64_t call) {
      // An atomic exchange would wait for all of the call's earlier stores.
      if (!is_revocable_) return call_.store(call, std::memory_order_relaxed), true;
      std::uint64_t last = call_.load(std::memory_order_relaxed);
      return last == call ||
             (last != 0 && call_.compare_exchange_strong(last, call, std::memory_order_relaxed));
    }

    const Place place;
    std::byte* const data;

   private:
    friend class PayloadPool;

    // The team's control blocks order all uses of the chunk before this.
    bool end() {
      std::atomic_thread_fence(std::memory_order_acquire);  // after the count of owners, for the last renewal
      std::uint64_t last = call_.load(std::memory_order_relaxed);
      return team_->have_all_finished(last) &&
             call_.compare_exchange_strong(last, 0, std::memory_order_relaxed);
    }

    Team team_;
    std::atomic<std::uint64_t> call_;  // the last one to use it
    bool is_revocable_;
  };

  explicit PayloadPool(std::shared_ptr<HostSegment> segment) : segment_(std::move(segment)) {}

  // A call that `can_wait` gets null where the pool would have to grow beyond 16 MiB.
  std::shared_ptr<Loan> lend(const Team& team, std::uint64_t call, bool can_wait) {
    constexpr std::size_t never_taken_back = 4 * MiB / slot_chunk_bytes;
    constexpr std::size_t most_for_waiters = 16 * MiB / slot_chunk_bytes;
    const std::lock_guard lock(mutex_);
    for (std::size_t tries = 0; tries < loans_.size(); ++tries) {
      std::shared_ptr<Loan>& old = loans_[next_++ % loans_.size()];
      if ((old->is_revocable_ || old.use_count() == 1) && old->end())
        return old = std::make_shared<Loan>(old->place, old->data, team, call, old->is_revocable_);
    }
    if (can_wait && loans_.size() >= most_for_waiters) return nullptr;
    const Place place = loans_.size() % slot_count == 0
                            ? segment_->allocate_chunks()
                            : static_cast<Place>(static_cast<std::size_t>(loans_.back()->place) +
                                                 slot_chunk_bytes / line_pair_bytes);
    return loans_.emplace_back(
        std::make_shared<Loan>(place, segment_->at(place), team, call, loans_.size() >= never_taken_back));
  }

 private:
  std::shared_ptr<HostSegment> segment_;
  std::mutex mutex_;
  std::vector<std::shared_ptr<Loan>> loans_;
  std::size_t next_ = 0;
};

}  // namespace sidelane::core
