// Where a rank publishes a call's first step while the slot for it is still unread. So a root or a leaf can
// be many calls ahead of a rank that waits for a message from it, as it can with the MPI library.
//
// It is a list of chunks, each filled with slots that their payloads follow. A chunk stays until all ranks
// have finished the last call in it, and a reader looks only at chunks that end with its own call or a later
// one.
#pragma once

#include "engine/shm_collectives/payload_pool.hpp"

namespace sidelane::core {

struct alignas(line_pair_bytes) BacklogChunk {
  std::atomic<std::uint64_t> last_call;
  std::uint64_t last_call_before;  // of the chunk before
  Place before;
};

// In slots: one, and those that its payload covers.
constexpr std::size_t backlog_entry_length(std::size_t bytes) {
  return 1 + (bytes <= sizeof(Slot::payload) ? 0 : (bytes + sizeof(Slot) - 1) / sizeof(Slot));
}

class BacklogWriter {
 public:
  BacklogWriter(PayloadPool& pool, const PayloadPool::Team& team, ControlBlock& own)
      : pool_(pool), team_(team), own_(own) {}

  [[nodiscard]] std::uint64_t last_call() const { return own_.backlog_call.load(std::memory_order_relaxed); }

  // Null if there is no room for now.
  Slot* claim(std::uint64_t call, std::size_t bytes) {
    const std::size_t length = backlog_entry_length(bytes);
    if (length >= capacity) return nullptr;
    if (!chunk_ || used_ + length > capacity || !chunk_->renew(call)) {
      if (chunk_ = pool_.lend(team_, call, true); !chunk_) return nullptr;
      new (chunk_->data) BacklogChunk{0, last_call(), own_.backlog.load(std::memory_order_relaxed)};
      used_ = 1;
    }
    return reinterpret_cast<Slot*>(chunk_->data) + used_;
  }

  // Once that slot is published. A reader loads these in the other order.
  void append(std::uint64_t call, std::size_t bytes) {
    used_ += backlog_entry_length(bytes);
    reinterpret_cast<BacklogChunk*>(chunk_->data)->last_call.store(call, std::memory_order_release);
    own_.backlog.store(chunk_->place, std::memory_order_release);
    own_.backlog_call.store(call, std::memory_order_release);
  }

 private:
  static constexpr std::size_t capacity = slot_chunk_bytes / sizeof(Slot);

  PayloadPool& pool_;
  const PayloadPool::Team& team_;
  ControlBlock& own_;
  std::shared_ptr<PayloadPool::Loan> chunk_;
  std::size_t used_ = 0;
};

class BacklogReader {
 public:
  // The first slot of `call` or of a later one, in a backlog that is known to have reached `call`. Calls
  // never go back.
  const Slot& find(HostSegment& segment, const ControlBlock& writer, std::uint64_t call) {
    if (last_call_ < call) {
      const auto chunk_at = [&](Place place) {
        return reinterpret_cast<const BacklogChunk*>(segment.at(place));
      };
      const BacklogChunk* chunk = chunk_at(writer.backlog.load(std::memory_order_acquire));
      while (chunk->last_call_before >= call) chunk = chunk_at(chunk->before);
      // Unless it is the same chunk, which has grown.
      if (chunk->last_call_before >= last_call_) slot_ = reinterpret_cast<const Slot*>(chunk + 1);
      last_call_ = chunk->last_call.load(std::memory_order_acquire);
    }
    while (slot_->call.load(std::memory_order_relaxed) < call)
      slot_ += backlog_entry_length(slot_->bytes.load(std::memory_order_relaxed));
    return *slot_;
  }

 private:
  const Slot* slot_ = nullptr;
  std::uint64_t last_call_ = 0;  // in its chunk
};

}  // namespace sidelane::core
