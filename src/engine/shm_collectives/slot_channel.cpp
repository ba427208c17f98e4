#include "engine/shm_collectives/slot_channel.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"

namespace sidelane::core {

SlotChannel::SlotChannel(std::shared_ptr<HostSegment> segment, PayloadPool& payloads, std::uint64_t team,
                         std::vector<int> team_ranks, int team_rank, StallLimits limits)
    : segment_(std::move(segment)),
      payloads_(payloads),
      lease_(std::make_shared<const HostSegment::Lease>(segment_, team, team_ranks.size())),
      blocks_(lease_->blocks),
      team_ranks_(std::move(team_ranks)),
      rank_(static_cast<int>(std::find(team_ranks_.begin(), team_ranks_.end(), team_rank) -
                             team_ranks_.begin())),
      own_(blocks_[rank_]),
      limits_(limits),
      finished_(blocks_.size()) {}

// A reader that is merely slower is waited for, as the slots are the quicker way. One that is still behind
// after the backlog has been begun is not.
Slot* SlotChannel::await_slot(std::uint32_t step, std::size_t bytes) {
  const bool may_run_ahead = step == 0 && uses_[slot_of(step)].call < call_ && backlog_.last_call() < call_;
  const bool is_ahead = backlog_.last_call() > uses_[slot_of(step)].call;
  Backoff patience;
  Slot* slot = nullptr;
  const auto has_slot = [&] {
    if (is_free(step)) {
      slot = &own_->slots[slot_of(step)];
    } else if (may_run_ahead && (is_ahead || patience.waited() > std::chrono::microseconds(100))) {
      slot = backlog_.claim(call_, bytes);
    }
    return slot != nullptr;
  };
  wait(has_slot, anyone);
  return slot;
}

std::byte* SlotChannel::borrow_chunk(std::uint32_t step) {
  std::shared_ptr<PayloadPool::Loan>& chunk = chunks_[slot_of(step)];
  chunk = payloads_.lend(lease_, call_, false);
  own_->chunks[slot_of(step)] = chunk->place;
  return chunk->data;
}

const Slot* SlotChannel::find_in_backlog(int writer, std::uint32_t step) {
  backlogs_.resize(blocks_.size());
  const Slot& slot = backlogs_[writer].find(*segment_, *blocks_[writer], call_);
  return holds(slot, step) ? &slot : nullptr;
}

// All ranks of a broadcast go on with the root's size. In other calls each block has its own.
void SlotChannel::reconcile(int writer, const Signature& theirs) {
  const bool is_bcast = theirs.collective == Collective::bcast;
  if (!theirs.agrees_with(signature_) || (is_bcast && theirs.bytes > signature_.bytes))
    throw_unlike_calls(writer, theirs);
  if (is_bcast) shorten(theirs.bytes);
}

// If the position is that of a later call than the one that was loaded, the answer is late but never wrong.
bool SlotChannel::has_reached(int reader, std::uint64_t call, std::uint64_t position) {
  if (reader == rank_ || finished_[reader] >= call) return true;
  const std::uint64_t current = blocks_[reader]->call.load(std::memory_order_acquire);
  if (current != call) {
    if (current > call) finished_[reader] = current - 1;
    return current > call;
  }
  return blocks_[reader]->position.load(std::memory_order_acquire) >= position;
}

bool SlotChannel::has_been_read(std::uint32_t step) {
  SlotUse& use = uses_[slot_of(step)];
  for (std::span<const int>& ranks = use.readers.ranks; !ranks.empty(); ranks = ranks.subspan(1)) {
    const std::uint64_t round = use.readers.is_by_round ? round_with(ranks[0]) : 0;
    if (!has_reached(ranks[0], use.call, use.readers.position + round)) return false;
  }
  return true;
}

void SlotChannel::await_end_of_phase(std::span<const int> readers) {
  for (const int reader : readers) {
    wait([&] { return has_reached(reader, call_, in_phase(end_of_phase())); }, reader);
    throw_failure_of(reader);
  }
}

// As in a sequence lock: the writer records its failure before its program can change the buffer.
void SlotChannel::check_still_in_call(int writer) const {
  std::atomic_thread_fence(std::memory_order_acquire);
  throw_failure_of(writer);
  if (blocks_[writer]->call.load(std::memory_order_relaxed) != call_)
    core::fail(SIDELANE_PEER_FAILED, "rank {} has given it up", team_rank(writer));
}

void SlotChannel::fail(const Error& error) {
  const bool names_its_origin = error.status() == SIDELANE_MISMATCH ||
                                error.status() == SIDELANE_PEER_FAILED ||
                                error.status() == SIDELANE_TIMED_OUT;
  CallFailure failure{names_its_origin ? error.status() : SIDELANE_PEER_FAILED, {}};
  const std::string origin = names_its_origin ? "" : fmt::format("on rank {}: ", team_rank(rank_));
  (origin + error.what()).copy(failure.text.data(), failure.text.size() - 1);
  own_->failure.write(call_, failure);
  has_reported_disagreement_ = true;
  set_between_hosts(false);
  end();
  std::atomic_thread_fence(std::memory_order_release);  // for check_still_in_call()
}

void SlotChannel::throw_failure_of(int peer) const {
  if (const auto failure = blocks_[peer]->failure.read(call_))
    throw Error(static_cast<sidelane_status>(failure->status), failure->text.data());
}

void SlotChannel::throw_unlike_calls(int peer, const Signature& theirs) const {
  throw unlike_calls(team_rank(peer), theirs, team_rank(rank_), signature_);
}

std::optional<Signature> SlotChannel::recall(int peer, std::uint64_t call) const {
  for (const PerCall<Signature>& recent : blocks_[peer]->recent_calls) {
    if (const auto signature = recent.read(call)) return signature;
  }
  return std::nullopt;
}

// Two ranks that both took themselves for a broadcast's root have read nothing, and so seen nothing wrong.
void SlotChannel::report_earlier_disagreement(int peer) {
  if (std::exchange(has_reported_disagreement_, true)) return;
  std::string what =
      fmt::format("rank {} has made other calls than rank {}", team_rank(peer), team_rank(rank_));
  for (const PerCall<Signature>& recent : own_->recent_calls) {
    const std::optional<Signature> ours = recent.read(recent.call());
    const std::optional<Signature> theirs = recall(peer, recent.call());
    if (recent.call() != 0 && ours && theirs && !ours->agrees_with(*theirs))
      what = unlike_calls(team_rank(peer), *theirs, team_rank(rank_), *ours).what();
  }
  say(fmt::format("ranks disagree on a call that has returned here: {} (on {})", what,
                  descriptor_->team->name()));
}

}  // namespace sidelane::core
