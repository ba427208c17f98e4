#pragma once

#include <deque>
#include <tuple>
#include <vector>

#include "transport/transport.hpp"

namespace sidelane::core {

// State for each peer that has been in contact, so that it costs nothing for the rest of a large job.
// References stay valid. Iteration is in the order of first contact, and must not make new entries.
template <class State>
class PeerTable {
 public:
  using Entry = std::pair<const Peer, State>;

  PeerTable() = default;
  PeerTable(const PeerTable&) = delete;

  // Null before the first contact.
  [[nodiscard]] State* find(Peer peer) { return slots_[slot_of(slots_, peer)].state; }
  [[nodiscard]] const State* find(Peer peer) const { return slots_[slot_of(slots_, peer)].state; }

  // At the first contact, the state is made of `arguments`.
  template <class... Arguments>
  State& get(Peer peer, const Arguments&... arguments) {
    State* state = find(peer);
    return state != nullptr ? *state : add(peer, arguments...);
  }
  State& operator[](Peer peer) { return get(peer); }

  [[nodiscard]] std::size_t size() const { return entries_.size(); }
  [[nodiscard]] auto begin() { return entries_.begin(); }
  [[nodiscard]] auto end() { return entries_.end(); }
  [[nodiscard]] auto begin() const { return entries_.begin(); }
  [[nodiscard]] auto end() const { return entries_.end(); }

 private:
  struct Slot {
    Peer peer{};
    State* state = nullptr;
  };

  // Linear probing. The multiplication spreads peers that are powers of two apart, as a schedule's are.
  static std::size_t slot_of(const std::vector<Slot>& slots, Peer peer) {
    const std::size_t mask = slots.size() - 1;
    std::size_t slot = (index(peer) * 0x9e3779b97f4a7c15 >> 32) & mask;
    while (slots[slot].peer != peer && slots[slot].state != nullptr) slot = (slot + 1) & mask;
    return slot;
  }

  template <class... Arguments>
  [[gnu::noinline]] State& add(Peer peer, const Arguments&... arguments) {
    if (2 * entries_.size() >= slots_.size()) {
      std::vector<Slot> larger(2 * slots_.size());
      for (auto& [known, state] : entries_) larger[slot_of(larger, known)] = {known, &state};
      slots_ = std::move(larger);
    }
    State& state =
        entries_.emplace_back(std::piecewise_construct, std::tuple(peer), std::tie(arguments...)).second;
    slots_[slot_of(slots_, peer)] = {peer, &state};
    return state;
  }

  std::vector<Slot> slots_ = std::vector<Slot>(8);  // a power of two, and at most half full
  std::deque<Entry> entries_;
};

}  // namespace sidelane::core
