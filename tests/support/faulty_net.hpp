// A whole job's executors on one thread, over a network in memory that misbehaves as a seed tells it to: it
// delays, reorders between peers, asks for retries, and fails once.
#pragma once

#include <deque>
#include <functional>
#include <random>

#include "api/team.hpp"
#include "engine/executor/executor.hpp"
#include "native/native_case.hpp"

namespace sidelane::test {

class FaultyJob {
 public:
  enum class Fault { none, broken_link, cut_link, no_registration, cancellation, no_memory };
  struct Frame {
    std::vector<std::byte> bytes;
    core::Peer from;
    bool is_local;  // comes by the transport within a host
    int copies = 1;
  };
  struct Plan {
    std::uint64_t seed = 0;
    Fault fault = Fault::none;
    int at_event = 0;  // frames, writes and registrations count
    std::function<void(Frame&)> tamper;
    core::Reader* reader = nullptr;  // if set, pairs of ranks share a host and fetch through it
    std::uint64_t eager_budget = core::default_eager_budget;
    bool is_on_dpus = false;  // with remote memory, and each rank behind a worker's endpoint
  };
  struct Outcome {
    std::optional<Error> error;
    bool has_ended = false;
    bool is_right = false;
    bool was_touched_afterwards = false;
  };

  using Rules = std::vector<core::TuningRule>;

  FaultyJob(const Case& model, const Rules& rules, Plan plan);
  FaultyJob(const FaultyJob&) = delete;
  ~FaultyJob();

  // One for each rank. Time is simulated, so timeouts cost nothing.
  std::vector<Outcome> run();
  [[nodiscard]] int events() const { return events_; }

 private:
  class Node;

  // Whether the fault strikes here.
  bool strikes(Node& node, core::Peer peer);
  bool one_in(unsigned chances) { return random_() % chances == 0; }

  core::RouteTables routes_;
  Plan plan_;
  std::mt19937_64 random_;
  int events_ = 0;
  core::Alarm alarm_;
  core::ChunkPool pool_;
  std::vector<std::unique_ptr<Node>> nodes_;
};

}  // namespace sidelane::test
