// A call in flight. Whichever thread waits for it takes it to its end. Only if something must happen without
// a wait does the context's thread for callbacks do that, since waking it costs more than a small call.
#pragma once

#include <atomic>
#include <condition_variable>
#include <list>
#include <mutex>

#include "engine.hpp"
#include "plan.hpp"

namespace sidelane::pytorch {

using Clock = std::chrono::steady_clock;
using Timeout = std::chrono::milliseconds;

// PyTorch's "no timeout" is zero.
Clock::time_point deadline_after(Timeout timeout);
// For sidelane_team_set_timeout.
std::int64_t nanoseconds(Timeout timeout);
// For sidelane_wait.
std::int64_t nanoseconds_until(Clock::time_point deadline);

class Operation : public std::enable_shared_from_this<Operation> {
 public:
  // They end in their order.
  struct Step {
    Request request;
    std::function<void()> then;
    Request gate;  // an event that the next step follows: signalled after `then`, and cancelled on an error
  };

  explicit Operation(Plan plan);

  // These three come before the last step has ended.
  void add(Step step);
  void set_source(int rank) { source_ = rank; }
  void set_error(const std::string& cause);
  // In place of any steps.
  void run(sidelane_team* team, const Call& call);
  // For a call that could not be posted. What has been posted of it still has to end.
  void give_up(const std::string& cause);

  // False at the deadline, or on Ctrl-C.
  bool wait(Clock::time_point deadline);
  // From now on it ends, and stays alive until then, without anybody's waiting.
  void follow();
  // Waits without taking a core, and does nothing for the end. False at the deadline, or after wake().
  bool sleep(Clock::time_point deadline);
  void wake();

  [[nodiscard]] bool has_ended() const { return has_ended_; }
  // Null until it has ended.
  [[nodiscard]] std::exception_ptr error() const { return has_ended_ ? error_ : nullptr; }
  void raise_error() const;
  [[nodiscard]] int source() const { return source_; }

  const char* const name;
  // The program has stopped waiting, so destroying the group does not wait either.
  std::atomic<bool> is_abandoned = false;

 private:
  class ProfiledRange;

  Request current();
  void end_step(const Request& request, sidelane_status status);
  void attempt(const std::function<void()>& action);
  void end(std::unique_lock<std::mutex> lock);
  void advance();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::optional<Plan> plan_;  // until the end; before the steps, which must end first
  std::list<Step> steps_;
  std::exception_ptr error_;
  bool is_woken_ = false;
  std::atomic<bool> has_ended_ = false;
  std::atomic<bool> is_followed_ = false;
  std::atomic<int> source_ = -1;
  std::shared_ptr<ProfiledRange> range_;
};

}  // namespace sidelane::pytorch
