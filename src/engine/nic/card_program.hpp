// One rank's part of a collective as a card runs it: writes that wait for counters.
//
// A counter does not know who added to it. So each source whose data is passed on has a counter of its own,
// which its writes reach in order. A write has one trigger, so the waits form a chain, in the schedule's
// order: when one counter is satisfied, it adds more to the next than all arrivals there could.
//
// The chain starts at `ready`, where each destination signals that it has started. The rank adds the last one
// itself, once all work is queued. Counters start each round at zero, so none can wrap.
#pragma once

#include <map>

#include "schedule/schedule.hpp"
#include "schedule/shape.hpp"

namespace sidelane::core {

struct CardProgram {
  // `rest` counts the arrivals that nothing waits for, and the rank's own finished writes.
  enum Counter : int { rest, ready, first_source };

  struct Copy {
    Range from;
    Range to;
  };
  struct Trigger {
    int counter;
    std::uint64_t threshold;
  };
  // A write or an atomic, as the receiver's step says. Or, without a peer, an addition to a counter.
  struct Work {
    Trigger trigger{};
    std::optional<int> peer;
    std::uint32_t message = 0;
    Range source;
    int counter = 0;
    std::uint64_t amount = 0;
  };
  struct Arrival {
    Range target;
    bool reduces = false;
  };
  struct Source {
    int counter = rest;
    std::vector<Arrival> arrivals;
  };

  // In the card's queue, with the signals to the sources.
  [[nodiscard]] std::size_t slots() const { return work.size() + sources.size(); }

  Schedule schedule;
  bool snapshots_input = false;  // the send space is a copy of the receive buffer
  std::vector<Copy> copies;      // which the rank makes before it signals
  std::vector<Work> work;        // in the order in which it is queued
  std::map<int, Source> sources;
  std::map<int, std::uint32_t> destinations;  // with the number of messages
  std::vector<std::uint64_t> totals;          // of each counter, once all is done
  Range signal;                               // a byte of scratch space, for messages without data
};

// A pure function. Throws if a card cannot run the call, or not in `most_slots`. `atomic_bytes` is the most
// that one atomic operation of the call's type can take.
CardProgram compile_for_card(Shape shape, const Topology& team, std::uint64_t atomic_bytes,
                             std::size_t most_slots);

}  // namespace sidelane::core
