#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>

namespace sidelane::mpi {

// Finds what we know of an MPI handle without a lock or a call. Any thread may use it.
//
// A handle keeps its slot until it is erased, and one that finds its slot taken is not cached. As a program
// may not free a handle while it passes it to a call, a slot that matches cannot change under the reader.
template <class Handle, class Value>
class HandleCache {
 public:
  [[nodiscard]] const Value* find(Handle handle) const {
    const Slot& slot = slots_[index(handle)];
    return slot.handle.load(std::memory_order_acquire) == handle ? slot.value.load(std::memory_order_relaxed)
                                                                 : nullptr;
  }

  void insert(Handle handle, const Value* value) {
    Slot& slot = slots_[index(handle)];
    const Value* none = nullptr;
    if (slot.value.load(std::memory_order_relaxed) == none && slot.value.compare_exchange_strong(none, value))
      slot.handle.store(handle, std::memory_order_release);
  }

  void erase(Handle handle) {
    Slot& slot = slots_[index(handle)];
    if (slot.handle.compare_exchange_strong(handle, Handle{})) slot.value = nullptr;
  }

  // While no other thread uses it.
  void clear() {
    for (const Slot& slot : slots_) erase(slot.handle);
  }

 private:
  struct Slot {
    std::atomic<Handle> handle{};
    std::atomic<const Value*> value = nullptr;
  };
  static constexpr int index_bits = 10;

  static std::size_t index(Handle handle) {
    return std::uint64_t{std::hash<Handle>()(handle)} * 0x9e3779b97f4a7c15 >> (64 - index_bits);
  }

  std::array<Slot, 1 << index_bits> slots_{};
};

}  // namespace sidelane::mpi
