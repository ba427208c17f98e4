// The engine as a thread of the rank.
//
// Whoever holds the lock runs the executor. A wake-up costs more than a small collective, so the posting
// thread runs the first steps of a small one, a waiting thread drives the executor itself, and the engine's
// thread works only while the program is elsewhere.
#pragma once

#include <sched.h>

#include <condition_variable>
#include <mutex>
#include <thread>

#include "engine/executor.hpp"
#include "engine/placement.hpp"

namespace sidelane::core {

class ThreadPlacement final : public Placement {
 public:
  // Collective.
  ThreadPlacement(const Bootstrap& bootstrap, const Settings& settings, Selection selection);
  ~ThreadPlacement() override { close(); }

  void post(Operation& operation, Caller caller) override;
  void cancel(Operation& operation) override;
  void poll() override;
  bool wait(FunctionRef<bool()> done, const Patience& patience) override;
  Mapping allocate(std::size_t bytes) override;
  void forget(const Mapping& memory) override;
  [[nodiscard]] std::span<const int> host_of() const override { return network_.host_of(); }
  [[nodiscard]] std::string transports() const override { return network_.description(); }
  void close() override;

 private:
  // A napping thread wakes on a timer, so posting needs no system call. A sleeping one waits for the network.
  enum class ThreadState { running, napping, sleeping };
  class Visit;

  void start_now(Operation& operation);
  void start_posted();
  bool drive();
  void publish();
  void wake_thread(bool even_from_nap);
  void note_return();
  bool drive_until(FunctionRef<bool()> done, const Patience& patience);
  bool sleep_until(FunctionRef<bool()> done, const Patience& patience);

  void run_thread(const std::optional<cpu_set_t>& cores);
  void rest(ThreadState state, Clock::duration limit, std::unique_lock<std::mutex> lock);

  Network network_;
  LocalMemory memory_;
  Executor executor_;
  std::mutex mutex_;  // of the three above, and closed_
  bool closed_ = false;

  std::atomic<Operation*> posted_ = nullptr;  // a stack
  std::atomic<int> visitors_ = 0;             // program threads that drive or want the lock
  std::atomic<bool> busy_ = false;
  std::atomic<bool> has_posted_ = false;      // since the engine's thread last looked
  std::atomic<bool> overlapping_ = true;      // the program tends to compute between post and wait
  std::atomic<Clock::time_point> left_at_{};  // its last post, until it comes back

  std::atomic<std::uint32_t> news_ = 0;
  std::atomic<int> sleepers_ = 0;
  std::mutex news_mutex_;
  std::condition_variable news_changed_;

  std::atomic<ThreadState> state_ = ThreadState::running;
  std::atomic<bool> stopping_ = false;
  FileDescriptor wake_;
  std::thread thread_;
};

}  // namespace sidelane::core
