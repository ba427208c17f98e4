#pragma once

#include <cstddef>
#include <map>
#include <span>

namespace sidelane::core {

// Values for disjoint stretches of memory, found by any address inside.
template <class Value>
class AddressMap {
 public:
  struct Entry {
    std::span<const std::byte> memory;
    Value value;
  };

  void insert(std::span<const std::byte> memory, Value value) {
    entries_.emplace(memory.data(), Entry{memory, std::move(value)});
  }
  void erase(const std::byte* start) { entries_.erase(start); }

  // The entry that holds all of `part`.
  Entry* find(std::span<const std::byte> part) {
    const auto next = entries_.upper_bound(part.data());
    if (next == entries_.begin()) return nullptr;
    Entry& entry = std::prev(next)->second;
    return part.data() + part.size() <= entry.memory.data() + entry.memory.size() ? &entry : nullptr;
  }

 private:
  std::map<const std::byte*, Entry> entries_;
};

}  // namespace sidelane::core
