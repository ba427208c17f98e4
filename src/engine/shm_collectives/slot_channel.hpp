// How the ranks of a team on one host pass data: each publishes steps in its own slots, and reads its peers'.
//
// A call has phases, and a phase has steps. Flags name the call and the step, so a call never depends on how
// earlier ones ended, and none needs a closing barrier.
//
// Memory order. Two chains of release and acquire are all that is relied on, and neither needs a store to be
// ordered before a later load, so they hold on Arm as on x86:
//  1. Data. A writer fills the payload and the header, and then stores `step` and `call` with release.
//     A reader loads `call` and `step` with acquire, and reads the rest only if both are what it waits for.
//     Whichever of the two was the last to get its awaited value was stored after the payload.
//  2. Reuse. A reader copies a payload, and then stores its position with release. A writer loads that with
//     acquire before it writes to the slot again. Release also holds back earlier loads, which Arm would
//     otherwise let complete later. Having seen any flag of a reader's later call does as well, directly or
//     through other ranks, since these chains are transitive.
#pragma once

#include "base/backoff.hpp"
#include "engine/operation.hpp"
#include "engine/shm_collectives/backlog.hpp"
#include "engine/watchdog/diagnosis.hpp"

namespace sidelane::core {

// Thrown in a call that a peer has passed without entering it here.
struct SkippedCall : Error {
  using Error::Error;
};

class SlotChannel {
 public:
  static constexpr int anyone = -1;

  // Who reads a step, and the position that each must reach before its slot is free.
  struct Readers {
    std::span<const int> ranks;
    std::uint64_t position = 0;
    bool is_by_round = false;  // the position counts from the start of each one's round with this rank
  };

  // `team_ranks` are the team's ranks on this host; the channel numbers them from 0.
  SlotChannel(std::shared_ptr<HostSegment> segment, PayloadPool& payloads, std::uint64_t team,
              std::vector<int> team_ranks, int team_rank, StallLimits limits);
  SlotChannel(const SlotChannel&) = delete;

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return static_cast<int>(blocks_.size()); }
  [[nodiscard]] int team_rank(int rank) const { return team_ranks_[rank]; }
  [[nodiscard]] const Signature& signature() const { return signature_; }

  // A call ends with end() or fail().
  void begin(const Descriptor& call, const WaitPolicy& policy) {
    descriptor_ = &call;
    policy_ = &policy;
    call_ = call.sequence.number + 1;
    phase_ = 0;
    signature_ = Signature::of(call.shape, call.type, call.op);
    own_->recent_calls[entered_++ % own_->recent_calls.size()].write(call_, signature_);
    own_->position.store(0, std::memory_order_release);  // first, or the last call's would count for this one
    own_->call.store(call_, std::memory_order_release);
  }
  void end() {
    const auto words = std::bit_cast<std::array<std::uint64_t, 2>>(signature_.common_part());
    earlier_history_ = history_;
    history_ = (history_ + words[0] + std::rotl(words[1], 29)) * 0x9e3779b97f4a7c15;
    own_->position.store(ControlBlock::finished, std::memory_order_release);
  }
  void fail(const Error& error);
  // For a broadcast whose root has sent less than this rank has room for.
  void shorten(std::uint64_t bytes) { signature_.bytes = bytes; }
  // In place of a call: tells the peers that this rank makes it elsewhere.
  void skip(SequenceNumber sequence) {
    own_->position.store(ControlBlock::finished, std::memory_order_release);
    own_->call.store(sequence.number + 1, std::memory_order_release);
  }
  // After end(), for a call that has gone elsewhere after all.
  void forget_call() { history_ = earlier_history_; }
  void next_phase() {
    ++phase_;
    advance(0);
  }
  // This rank has heard from all others in this call, so they are done with the earlier ones.
  void note_all_entered() { all_finished_ = call_ - 1; }
  void set_between_hosts(bool is) { own_->is_between_hosts.store(is, std::memory_order_relaxed); }

  // Writing: wait until the step's slot is free, fill the room, and publish it.
  bool is_free(std::uint32_t step) {
    return uses_[slot_of(step)].call <= all_finished_ || has_been_read(step);
  }
  [[gnu::always_inline]] std::byte* claim(std::uint32_t step, std::size_t bytes) {
    claimed_ = is_free(step) ? &own_->slots[slot_of(step)] : await_slot(step, bytes);
    if (bytes <= sizeof(Slot::payload)) return claimed_->payload.data();
    if (is_in_backlog(step)) return reinterpret_cast<std::byte*>(claimed_ + 1);
    const auto& chunk = chunks_[slot_of(step)];
    return chunk && chunk->renew(call_) ? chunk->data : borrow_chunk(step);
  }
  [[gnu::always_inline]] void publish(std::uint32_t step, std::size_t bytes, const Readers& readers) {
    Slot& slot = *claimed_;
    const auto words = std::bit_cast<std::array<std::uint64_t, 2>>(signature_);
    slot.bytes.store(static_cast<std::uint16_t>(bytes), std::memory_order_relaxed);
    slot.history.store(history_ >> 48, std::memory_order_relaxed);
    slot.signature[0].store(words[0], std::memory_order_relaxed);
    slot.signature[1].store(words[1], std::memory_order_relaxed);
    slot.step.store(tag_of(step), std::memory_order_release);
    slot.call.store(call_, std::memory_order_release);
    if (is_in_backlog(step)) return backlog_.append(call_, bytes);
    uses_[slot_of(step)] = {call_, {readers.ranks, in_phase(readers.position), readers.is_by_round}};
  }

  // Reading. The payload is valid until this rank advances past the position that the writer has named.
  [[nodiscard]] bool is_published(int writer, std::uint32_t step) { return find(writer, step) != nullptr; }
  [[gnu::always_inline]] std::span<const std::byte> read(int writer, std::uint32_t step) {
    const Slot* found = nullptr;
    wait([&] { return (found = find(writer, step)) != nullptr; }, writer);
    const Slot& slot = *found;
    const auto theirs =
        std::bit_cast<Signature>(std::array{slot.signature[0].load(std::memory_order_relaxed),
                                            slot.signature[1].load(std::memory_order_relaxed)});
    if (theirs != signature_) reconcile(writer, theirs);
    if (slot.history.load(std::memory_order_relaxed) != history_ >> 48) report_earlier_disagreement(writer);
    finished_[writer] = call_ - 1;
    const std::size_t bytes = slot.bytes.load(std::memory_order_relaxed);
    if (bytes <= sizeof(Slot::payload)) return {slot.payload.data(), bytes};
    const ControlBlock& block = *blocks_[writer];
    if (found != &block.slots[slot_of(step)]) return {reinterpret_cast<const std::byte*>(found + 1), bytes};
    return {segment_->at(block.chunks[slot_of(step)]), bytes};
  }
  // Starts fetching flags that will be read one after another.
  void prefetch(std::span<const int> writers, std::uint32_t step) const {
    for (const int writer : writers) __builtin_prefetch(&blocks_[writer]->slots[slot_of(step)]);
  }
  void advance(std::uint64_t position) {
    own_->position.store(in_phase(position), std::memory_order_release);
  }

  // Two ranks exchange data in the same round, and each has one partner a round.
  [[nodiscard]] std::uint64_t round_with(int peer) const {
    return static_cast<std::uint64_t>((rank_ + peer) % size() + 1) << 32;
  }
  [[nodiscard]] std::uint64_t end_of_phase() const { return static_cast<std::uint64_t>(size() + 1) << 32; }
  // For a rank whose own buffer these have been reading.
  void await_end_of_phase(std::span<const int> readers);
  // For a rank that has been reading that one's: throws if it has failed, and so taken its buffer back.
  void check_still_in_call(int writer) const;

  // `awaited` is the rank that must act, if that is one.
  void wait(const auto& is_ready, int awaited) {
    constexpr int spins_before_polling = 128;  // a few microseconds
    for (int spins = is_oversubscribed_ ? 0 : spins_before_polling; !is_ready(); relax_core()) {
      if (spins-- == 0) return wait_until(is_ready, awaited);
    }
  }

 private:
  class StallCheck;
  struct SlotUse {
    std::uint64_t call = 0;
    Readers readers;
  };

  [[nodiscard]] std::size_t slot_of(std::uint32_t step) const {
    return (call_ + 3 * phase_ + step) % slot_count;
  }
  [[nodiscard]] std::uint32_t tag_of(std::uint32_t step) const { return phase_ << 29 | step; }
  [[nodiscard]] std::uint64_t in_phase(std::uint64_t position) const {
    return std::uint64_t{phase_} << 56 | position;
  }
  [[nodiscard]] bool is_in_backlog(std::uint32_t step) const {
    return claimed_ != &own_->slots[slot_of(step)];
  }
  [[nodiscard]] bool holds(const Slot& slot, std::uint32_t step) const {
    return slot.call.load(std::memory_order_acquire) == call_ &&
           slot.step.load(std::memory_order_acquire) == tag_of(step);
  }
  const Slot* find(int writer, std::uint32_t step) {
    const ControlBlock& block = *blocks_[writer];
    if (holds(block.slots[slot_of(step)], step)) return &block.slots[slot_of(step)];
    return block.backlog_call.load(std::memory_order_acquire) >= call_ ? find_in_backlog(writer, step)
                                                                       : nullptr;
  }
  static void relax_core() {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("isb");
#endif
  }
  Slot* await_slot(std::uint32_t step, std::size_t bytes);
  std::byte* borrow_chunk(std::uint32_t step);
  const Slot* find_in_backlog(int writer, std::uint32_t step);
  void reconcile(int writer, const Signature& theirs);
  bool has_been_read(std::uint32_t step);
  bool has_reached(int reader, std::uint64_t call, std::uint64_t position);
  void wait_until(FunctionRef<bool()> is_ready, int awaited);
  [[noreturn]] void throw_unlike_calls(int peer, const Signature& theirs) const;
  void throw_failure_of(int peer) const;
  [[nodiscard]] std::optional<Signature> recall(int peer, std::uint64_t call) const;
  void report_earlier_disagreement(int peer);

  std::shared_ptr<HostSegment> segment_;
  PayloadPool& payloads_;
  PayloadPool::Team lease_;
  std::span<ControlBlock* const> blocks_;
  std::vector<int> team_ranks_;
  int rank_;
  ControlBlock* own_;
  StallLimits limits_;
  bool is_oversubscribed_ = segment_->is_oversubscribed();

  const Descriptor* descriptor_ = nullptr;
  const WaitPolicy* policy_ = nullptr;
  std::uint64_t call_ = 0;
  std::uint32_t phase_ = 0;
  Signature signature_;
  std::uint64_t history_ = 0;
  std::uint64_t earlier_history_ = 0;
  std::uint64_t entered_ = 0;
  bool has_reported_disagreement_ = false;

  Slot* claimed_ = nullptr;
  std::array<SlotUse, slot_count> uses_{};
  std::array<std::shared_ptr<PayloadPool::Loan>, slot_count> chunks_;
  BacklogWriter backlog_{payloads_, lease_, *own_};
  std::vector<BacklogReader> backlogs_;  // by writer, once any has one
  std::uint64_t all_finished_ = 0;       // the last call that all ranks are known to be done with
  std::vector<std::uint64_t> finished_;  // the same for each
};

}  // namespace sidelane::core
