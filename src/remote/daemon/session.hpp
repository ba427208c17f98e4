// One rank's engine inside the daemon: the same executor as in a thread, driven by the rank's messages.
#pragma once

#include <unordered_map>

#include "engine/executor/executor.hpp"
#include "remote/daemon/rank_access.hpp"
#include "remote/daemon/rank_network.hpp"

namespace sidelane::daemon {

// Anything here may throw. The session is then over, and may only be destroyed, which its peers notice.
class Session final : public Worker::Client, Listener {
 public:
  // Blocks until the job's engines have met.
  Session(Channel& channel, const control::Join& join, const Service& service, pid_t process,
          JobCounters& counters, Worker& worker);
  Session(const Session&) = delete;
  ~Session();

  [[nodiscard]] std::string transports() const;
  bool step(Clock::time_point now) override;
  [[nodiscard]] bool is_over() const override { return close_by_ && !executor_->is_owed(); }
  [[nodiscard]] bool is_busy() const override { return executor_->busy(); }
  [[nodiscard]] bool has_peers_nearby() const override { return network_->has_peers_nearby(); }
  void prepare_to_sleep(Sleeper& sleeper) override;
  // Once it is over, and off the worker. Blocks until transports of its own have delivered their frames.
  void close();

 private:
  // A slot recalls how its last operation ended, for a follower that was posted while that completion was on
  // its way.
  struct Slot {
    std::unique_ptr<Request> request;
    std::optional<Error> outcome;
  };
  struct KnownTeam {
    std::shared_ptr<TeamState> team;
    MemoryAccount::Charge charge;
  };
  struct KnownSchedule {
    std::weak_ptr<const Schedule> schedule;  // which also keeps the address from being used again
    MemoryAccount::Charge charge;
  };
  // This rank's part of the job's counters.
  struct Shown {
    std::uint64_t in_flight = 0;
    std::uint64_t memory = 0;
  };

  void on_note(const Operation* about, const std::string& text) override;
  void on_block(Operation& operation, int block) override { arrivals_.emplace_back(*operation.slot, block); }
  void on_finish(Operation& operation) override { finished_.push_back(*operation.slot); }

  [[nodiscard]] bool may_read() const;
  void handle(const control::Message& message);
  Request& occupy(std::uint32_t slot);
  void on_team(const control::Team& team);
  void on_post(const control::Post& post);
  std::optional<Error> admit(Request& request);
  void on_allocate(std::uint64_t bytes);
  std::optional<Error> make_room(std::uint64_t bytes);
  void charge_schedule(const Request& request);
  void forget_freed_schedules();
  void charge_buffers();
  void count_buffers();
  void show(Shown now);
  void report();
  void send_trace();

  Channel& channel_;
  const Service& service_;
  JobCounters& counters_;
  MemoryAccount account_;
  MemoryAccount::Charge for_the_job_{account_};  // tables by rank, settings and the timeline
  MemoryAccount::Charge for_buffers_{account_};  // what grows without the rank's asking
  std::unordered_map<const Schedule*, KnownSchedule> schedules_;
  std::size_t schedules_after_sweep_ = 0;
  std::unique_ptr<Timeline> timeline_;
  std::optional<RankAccess> access_;
  std::optional<RankNetwork> network_;
  std::optional<RouteTables> routes_;  // for their algorithms
  BufferTable shared_;
  std::uint64_t buffers_made_ = 0;
  std::unordered_map<std::uint32_t, KnownTeam> teams_;
  std::deque<Slot> slots_;
  std::uint64_t outcome_bytes_ = 0;
  std::uint64_t in_flight_ = 0;
  Shown shown_;
  std::optional<Executor> executor_;  // last, so that it lets go of the rest first

  std::vector<control::Arrival> arrivals_;
  std::vector<std::uint32_t> finished_;
  std::uint64_t eager_budget_ = 0;
  Clock::time_point last_heard_;
  Clock::time_point next_watch_;
  std::optional<Clock::time_point> close_by_;
};

}  // namespace sidelane::daemon
