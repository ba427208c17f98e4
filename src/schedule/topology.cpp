#include "schedule/topology.hpp"

#include <unordered_map>

namespace sidelane::core {

Hosts::Hosts(std::span<const int> labels) {
  std::unordered_map<int, int> numbers;
  for (const int label : labels) {
    const auto [entry, is_new] = numbers.try_emplace(label, count());
    if (is_new) members_.emplace_back();
    members_[entry->second].push_back(ranks());
    host_of_.push_back(entry->second);
  }
}

}  // namespace sidelane::core
