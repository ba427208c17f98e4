// One rank's engine inside the daemon: the same executor as in a thread, driven by the rank's messages.
#pragma once

#include <unordered_map>

#include "engine/executor/executor.hpp"
#include "remote/daemon/rank_access.hpp"

namespace sidelane::daemon {

// For `sidelane status`, which reads them from another thread.
struct RankCounters {
  std::atomic<std::uint64_t> in_flight = 0;
  std::atomic<std::uint64_t> completed = 0;
  std::atomic<std::uint64_t> bytes = 0;
  std::atomic<std::uint64_t> memory = 0;
};

// Anything here may throw. The session is then over, and may only be destroyed, which its peers notice.
class Session final : Listener {
 public:
  // Blocks until the job's engines have met. `join` is the channel's last message.
  Session(Channel& channel, const control::Join& join, const Service& service, pid_t process,
          RankCounters& counters);
  Session(const Session&) = delete;
  ~Session();

  [[nodiscard]] std::string transports() const;
  // Does a bounded amount of work, and returns whether there was any.
  bool step(Clock::time_point now);
  [[nodiscard]] bool is_closing() const { return is_closing_; }
  [[nodiscard]] bool has_peers_nearby() const { return executor_->busy() && network_->has_shared_memory(); }
  void prepare_to_sleep(Sleeper& sleeper);
  // Blocks until the peers have what we owe them.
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
    std::uint64_t charge;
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
  [[nodiscard]] std::optional<Error> check_memory(std::uint64_t bytes) const;
  void count_unexpected_messages();
  void report();
  void send_trace();

  Channel& channel_;
  const Service& service_;
  RankCounters& counters_;
  std::unique_ptr<Timeline> timeline_;
  std::optional<RankAccess> access_;
  std::optional<Network> network_;
  BufferTable shared_;
  std::uint64_t buffers_made_ = 0;
  std::unordered_map<std::uint32_t, KnownTeam> teams_;
  std::vector<Slot> slots_;
  std::optional<Executor> executor_;  // last, so that it lets go of the rest first

  std::vector<control::Arrival> arrivals_;
  std::vector<std::uint32_t> finished_;
  std::uint64_t eager_budget_ = 0;
  std::uint64_t unexpected_bytes_ = 0;  // as counted in the rank's memory
  Clock::time_point last_heard_;
  Clock::time_point next_watch_;
  bool is_closing_ = false;
};

}  // namespace sidelane::daemon
