// The executor's private state of an operation.
#pragma once

#include <cstdlib>
#include <list>

#include "base/scratch_pool.hpp"
#include "datatype/kernels.hpp"
#include "engine/executor/regions.hpp"
#include "engine/operation.hpp"
#include "engine/signature.hpp"
#include "messaging/message.hpp"

namespace sidelane::core {

// What the watchdog keeps of an operation.
struct StallState {
  bool is_reported = false;
  Clock::time_point quiet_since;
  Clock::time_point next_check;
  Clock::time_point next_inquiry;
};

// A step without a peer uses only the message's context and phase.
struct StepState : Message {
  [[nodiscard]] Execution& execution() const;
  [[nodiscard]] bool waits_for_peer() const { return phase != Phase::inactive && phase != Phase::done; }

  const Step* step = nullptr;
  std::uint32_t waits = 0;
  std::uint32_t deposits = 0;  // into remote memory, which may outlast the message
  Clock::time_point started;   // only for a timeline
};

struct Execution : MessageContext {
  // An event that has not been signalled is `held` if anything follows it.
  enum class State { held, deferred, running };

  [[nodiscard]] bool is_open() const { return state == State::running && operation->team; }
  [[nodiscard]] Signature call() const { return std::bit_cast<Signature>(signature); }

  [[nodiscard]] bool is_remote(Space space) const {
    return (remote_spaces >> static_cast<int>(space) & 1) != 0;
  }
  [[nodiscard]] bool is_remote(const Step& step) const {
    return remote_spaces != 0 && step.bytes > 0 &&
           ((step.has_source() && is_remote(step.source_space)) ||
            (step.has_target() && is_remote(step.target_space)));
  }

  Operation* operation = nullptr;
  State state = State::held;
  std::shared_ptr<const Schedule> schedule;  // the operation's, unless a broadcast turns out shorter
  std::vector<StepState> steps;
  std::uint32_t running = 0;       // started steps, and anything else that may still touch the operation
  std::uint32_t messages = 0;      // with other ranks, under way
  std::uint32_t transfers = 0;     // to and from remote memory, under way
  std::uint8_t remote_spaces = 0;  // a bit for each
  Reducer reducer;
  std::uint64_t undivided = 0;  // bytes at the start of the result that are still sums
  Scratch scratch;
  Regions regions;  // some may lie in the scratch space
  StallState stall;
  std::optional<std::pair<Error, Clock::time_point>> card_error;  // and when it is due
  std::vector<Execution*> followers;
  std::list<Execution>::iterator position;
};

inline Execution& StepState::execution() const { return static_cast<Execution&>(*context); }

}  // namespace sidelane::core
