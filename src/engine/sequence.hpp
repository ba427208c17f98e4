// Numbers calls alike on all ranks, without a message.
#pragma once

#include "base/hash.hpp"
#include "messaging/wire.hpp"

namespace sidelane::core {

// A call's place in the series of a team or of a persistent request. Ids of different series collide only by
// chance: for two operations in flight at once, 2^-64.
struct SequenceNumber {
  std::uint64_t series = 0;
  std::uint64_t number = 0;

  [[nodiscard]] ContextId id() const { return ContextId{hash_pair(series, number)}; }
};

class Sequence {
 public:
  explicit Sequence(std::uint64_t series = 0, std::uint64_t first = 0) : series_(series), next_(first) {}
  [[nodiscard]] SequenceNumber peek() const { return {series_, next_}; }
  SequenceNumber next() { return {series_, next_++}; }
  // For a team or persistent operation, which is made in order with this series and then runs on its own.
  Sequence branch(std::uint64_t variant = 0) {
    return Sequence(hash_pair(static_cast<std::uint64_t>(next().id()), variant));
  }
  // A series that follows from this one's name alone, whenever it is made.
  [[nodiscard]] Sequence derive(std::uint64_t variant) const {
    return Sequence(hash_pair(~series_, scramble(variant)));
  }
  [[nodiscard]] std::uint64_t series() const { return series_; }

 private:
  std::uint64_t series_;
  std::uint64_t next_;
};

}  // namespace sidelane::core
