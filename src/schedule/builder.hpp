// Turns an algorithm's sequence of statements into a graph.
#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "base/fifo.hpp"
#include "schedule/hazards.hpp"
#include "schedule/schedule.hpp"

namespace sidelane::core {

// A step waits for the earlier steps whose memory it conflicts with, and for nothing else unless order() says
// so. Steps on empty ranges are left out. A message to the rank itself, sent first, becomes a copy.
class Builder {
 public:
  using Handle = std::optional<StepId>;

  explicit Builder(int rank, bool accepts_less = false) : rank_(rank), accepts_less_(accepts_less) {}

  Range scratch(std::uint64_t bytes);

  Handle send(int peer, Range source);
  Handle receive(int peer, Range target);
  // target = message op own if the message is on the left, and own op message otherwise.
  Handle receive_reduce(int peer, Side side, Range own, Range target);
  Handle copy(Range source, Range target);
  // target = source op target
  Handle reduce(Range source, Range target);

  // Messages without data.
  Handle signal(int peer) { return add({.peer = peer, .action = Action::send}); }
  Handle await_signal(int peer) { return add({.peer = peer, .action = Action::receive}); }

  void order(Handle before, Handle after);
  void order(const std::vector<Handle>& before, Handle after) {
    for (const Handle each : before) order(each, after);
  }

  Schedule finish() && { return {std::move(steps_), edges_, scratch_bytes_}; }

 private:
  struct MessageCounts {
    std::uint32_t sent = 0;
    std::uint32_t received = 0;
  };

  Handle add(Action action, int peer, Range source, Range target, Side side = Side::left);
  StepId add(Step step);
  Hazards& hazards(Space space) { return space == Space::receive ? receive_hazards_ : scratch_hazards_; }

  int rank_;
  bool accepts_less_;                                // as in Shape
  std::unordered_map<int, MessageCounts> messages_;  // by peer
  Fifo<Range> to_self_;
  std::vector<Step> steps_;
  std::vector<Edge> edges_;
  std::uint64_t scratch_bytes_ = 0;
  Hazards receive_hazards_;
  Hazards scratch_hazards_;
  std::vector<StepId> conflicts_;
};

}  // namespace sidelane::core
