// The jobs that the daemon serves: each one's ranks and workers. Any thread may call.
#pragma once

#include <list>

#include "remote/daemon/worker.hpp"

namespace sidelane::daemon {

class Jobs {
 public:
  explicit Jobs(const Service& service) : service_(service) {}

  // Serves an admitted client, a rank or `sidelane status`, until it is done. Throws if it ends otherwise.
  void serve(Channel& channel, pid_t process, const std::string& origin);

 private:
  struct Job {
    std::string program;
    std::string host;
    std::string transports;
    int size = 0;
    Clock::time_point began = Clock::now();
    std::list<RankCounters> ranks;
    std::size_t ranks_seen = 0;
    std::vector<std::unique_ptr<Worker>> workers;
  };
  class JobMember;

  void send_status(Channel& channel);

  const Service& service_;
  const Clock::time_point began_ = Clock::now();
  std::mutex mutex_;  // of the rest
  std::map<std::uint64_t, Job> jobs_;
  std::uint64_t jobs_served_ = 0;
  RankCounters gone_;  // of ranks that have left
};

}  // namespace sidelane::daemon
