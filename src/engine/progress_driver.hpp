// Shares an engine between the program's threads and a thread of its own. Every method may be called from
// any.
//
// Whoever holds the lock runs the engine. A wake-up costs more than a small collective, so the posting thread
// runs the first steps of a small one, a waiting thread drives the engine itself, and the engine's thread
// works only while the program is elsewhere.
#pragma once

#include <sched.h>

#include <condition_variable>
#include <mutex>
#include <thread>

#include "base/backoff.hpp"
#include "base/scratch_pool.hpp"
#include "bootstrap/bootstrap.hpp"
#include "engine/engine.hpp"

namespace sidelane::core {

// What the host's cores leave for the engine.
struct EngineCores {
  enum class Supply {
    oversubscribed,  // ranks outnumber cores
    none_spare,
    some_spare,  // shared with other engines, or with the program's threads
    one_each
  };

  std::optional<cpu_set_t> for_thread;
  Supply supply = Supply::none_spare;
};

class ProgressDriver {
 public:
  enum class Caller { computes, waits };

  // Collective.
  ProgressDriver(const Bootstrap& bootstrap, std::unique_ptr<Engine> engine, const EngineCores& cores);
  ~ProgressDriver() { close(); }

  // Never waits for a peer. The operation must be marked in flight.
  void post(Operation& operation, Caller caller);
  // Returns once the operation is over and nothing touches its buffers.
  void cancel(Operation& operation);
  // For an operation that is over, before it is dropped or described anew.
  void retire(Operation& operation);

  // Lends the engine a moment.
  void poll();
  // Returns whether `done` came true in time.
  bool wait(FunctionRef<bool()> done, const WaitPolicy& policy);
  // The same, but all the work is left to the engine's thread.
  bool sleep_until(FunctionRef<bool()> done, const WaitPolicy& policy);
  // For what has been posted and will be waited for only in that way.
  void hand_over() { wake_thread(true); }

  // For blocking calls. The engine's thread frees what they no longer use.
  ScratchPool& scratch() { return scratch_; }

  void collect_trace();
  Mapping allocate(std::size_t bytes);
  void forget(const Mapping& memory);

  // Of the ranks' engines.
  [[nodiscard]] const Hosts& hosts() const { return engine_->hosts(); }
  [[nodiscard]] std::string transports() const { return engine_->transports(); }
  [[nodiscard]] bool is_over_tcp() const { return traits_.is_over_tcp; }
  [[nodiscard]] CostModel costs() const { return costs_of(traits_.is_over_tcp, traits_.is_within_machine); }
  [[nodiscard]] bool has_own_core() const { return supply_ >= Supply::some_spare; }
  // The same on all ranks.
  [[nodiscard]] bool can_reduce(Type type) const {
    return traits_.has_our_long_double || !has_long_double(type);
  }

  // Ends all operations. Later ones fail at once.
  void close();

 private:
  // A napping thread wakes on a timer, so posting needs no system call. A sleeping one waits for the network.
  enum class ThreadState { running, napping, sleeping };
  using Supply = EngineCores::Supply;
  class DriverScope;
  struct Activity;

  void guarded(const auto& work);
  void start_now(Operation& operation);
  void start_posted();
  bool drive();
  void publish();
  void wake_thread(bool even_from_nap);
  void note_return();
  bool drive_until(FunctionRef<bool()> done, const WaitPolicy& policy);

  void run_thread(const std::optional<cpu_set_t>& cores);
  Clock::time_point watch();
  void serve();
  void idle(Activity& seen, Clock::time_point now, bool busy, std::unique_lock<std::mutex> lock);
  void rest(ThreadState state, Clock::duration limit, std::unique_lock<std::mutex> lock);

  ScratchPool scratch_;
  std::unique_ptr<Engine> engine_;
  std::mutex mutex_;  // of the engine
  Engine::EngineTraits traits_;
  Supply supply_;
  const bool preempts_ = supply_ == Supply::none_spare && !traits_.is_elsewhere;

  std::atomic<Operation*> posted_ = nullptr;  // a stack
  std::atomic<int> program_threads_ = 0;      // program threads that drive or want the lock
  std::atomic<bool> busy_ = false;
  std::atomic<bool> has_posted_ = false;      // since the engine's thread last looked
  std::atomic<bool> overlapping_ = true;      // the program tends to compute between post and wait
  std::atomic<Clock::time_point> left_at_{};  // its last post, until it comes back

  std::atomic<std::uint32_t> completions_ = 0;
  std::atomic<int> sleepers_ = 0;
  std::mutex completion_mutex_;
  std::condition_variable completed_;

  std::atomic<ThreadState> state_ = ThreadState::running;
  std::atomic<bool> stopping_ = false;
  std::optional<Alarm> alarm_;
  std::optional<Timer> timer_;
  Sleeper sleeper_;
  std::thread thread_;
};

}  // namespace sidelane::core
