// A thread that runs some of one job's sessions. Jobs share no worker, so none can hold up another.
#pragma once

#include <future>
#include <mutex>
#include <thread>

#include "remote/daemon/session.hpp"

namespace sidelane::daemon {

class Worker {
 public:
  explicit Worker(const Service& service);
  ~Worker();

  // Returns when the session's rank asks to close, and throws what the session throws.
  void serve(Session& session);

 private:
  struct Served {
    Session* session;
    std::promise<void> end;
  };

  void run();
  bool step_all();

  Clock::duration linger_;
  std::mutex mutex_;  // of the next
  std::vector<Served> arriving_;
  std::atomic<bool> is_stopping_ = false;
  std::atomic<bool> has_arrivals_ = false;
  Alarm alarm_;
  std::vector<Served> served_;
  std::thread thread_;
};

}  // namespace sidelane::daemon
