// One rank's part of a collective, as a graph of steps. It knows no transport, MPI or thread.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "schedule/range.hpp"

namespace sidelane::core {

using StepId = std::uint32_t;

enum class Action : std::uint8_t {
  send,            // source goes to the peer
  receive,         // target = message
  receive_reduce,  // target = message op source, or source op message
  copy,            // target = source
  reduce,          // target = source op target
};

// Which operand a message is. Two ranks get the same bits only if they order the operands alike.
enum class Side : std::uint8_t { left, right };

struct Step {
  std::uint64_t source_offset = 0;
  std::uint64_t target_offset = 0;
  std::uint64_t bytes = 0;
  int peer = 0;
  std::uint32_t message = 0;  // the n-th send to a peer meets that peer's n-th receive from here
  Action action = Action::copy;
  Space source_space = Space::send;
  Space target_space = Space::send;
  Side side = Side::left;
  std::uint32_t prerequisites = 0;  // counted by Schedule

  [[nodiscard]] Range source() const { return {source_space, source_offset, bytes}; }
  [[nodiscard]] Range target() const { return {target_space, target_offset, bytes}; }
  // What a reduction combines with the bytes that come to it.
  [[nodiscard]] Range own_operand() const { return action == Action::reduce ? target() : source(); }
  [[nodiscard]] bool has_source() const { return action != Action::receive; }
  [[nodiscard]] bool has_target() const { return action != Action::send; }
  [[nodiscard]] bool receives() const {
    return action == Action::receive || action == Action::receive_reduce;
  }
  [[nodiscard]] bool has_peer() const { return receives() || action == Action::send; }
};

// `after` starts only once `before` has completed.
struct Edge {
  StepId before;
  StepId after;
};

class Schedule {
 public:
  Schedule() = default;
  Schedule(std::vector<Step> steps, std::span<const Edge> edges, std::uint64_t scratch_bytes);

  [[nodiscard]] StepId size() const { return static_cast<StepId>(steps_.size()); }
  [[nodiscard]] const Step& operator[](StepId id) const { return steps_[id]; }
  [[nodiscard]] std::span<const Step> steps() const { return steps_; }
  [[nodiscard]] std::span<const StepId> followers(StepId id) const { return followers_[id]; }
  [[nodiscard]] std::uint64_t scratch_bytes() const { return scratch_bytes_; }

  [[nodiscard]] std::optional<StepId> find_receive(int peer, std::uint32_t message) const {
    const std::size_t key = source_number(peer);
    if (key == sources_.size() || sources_[key] != peer || message >= receives_[key].size())
      return std::nullopt;
    return receives_[key][message];
  }

 private:
  // Lists of steps by a small key, in one array.
  class Index {
   public:
    Index() = default;
    // `for_each` passes every (key, step) to its argument; it is called twice.
    Index(std::size_t keys, const auto& for_each);

    std::span<const StepId> operator[](std::size_t key) const {
      return {items_.data() + starts_[key], items_.data() + starts_[key + 1]};
    }

   private:
    std::vector<std::uint32_t> starts_;
    std::vector<StepId> items_;
  };

  [[nodiscard]] std::size_t source_number(int peer) const {
    return std::lower_bound(sources_.begin(), sources_.end(), peer) - sources_.begin();
  }

  std::vector<Step> steps_;
  Index followers_;
  std::vector<int> sources_;  // the peers that anything is received from, ascending
  Index receives_;            // by their place among those
  std::uint64_t scratch_bytes_ = 0;
};

}  // namespace sidelane::core
