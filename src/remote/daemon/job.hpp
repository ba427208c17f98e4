// One job's ranks and workers, in the process that serves only them.
#pragma once

#include <list>
#include <set>

#include "remote/daemon/accounting.hpp"
#include "remote/daemon/jobs.hpp"
#include "remote/daemon/worker.hpp"

namespace sidelane::daemon {

class Job final : public Jobs {
 public:
  struct State {
    bool operator==(const State&) const = default;

    std::size_t departed = 0;  // ranks
    std::size_t workers = 0;
    std::string transports;
  };

  Job(const Service& service, JobCounters& counters) : service_(service), counters_(counters) {}
  Job(const Job&) = delete;
  // Hangs up on all ranks, and waits until their sessions are gone.
  ~Job() override;

  void add(Applicant& applicant) override;
  [[nodiscard]] std::size_t ranks() const override { return members_.size(); }
  void housekeep() override;
  void prepare_to_sleep(Sleeper& sleeper) override;
  [[nodiscard]] State state();

 private:
  struct Member {
    explicit Member(Applicant from) : applicant(std::move(from)) {}

    Applicant applicant;
    FileDescriptor process;  // on a node, since a rank's forked child may keep its socket open
    std::thread thread;      // for setting up and closing, which wait for the job's other ranks
    std::atomic<bool> is_done = false;
  };

  void serve(Member& member);
  Worker& next_worker();
  void note_transports(std::string transports);

  const Service& service_;
  JobCounters& counters_;
  Alarm changed_;
  std::list<Member> members_;
  std::set<int> ranks_seen_;
  int size_ = 0;

  std::mutex mutex_;  // of the rest
  State state_;
  std::size_t turn_ = 0;
  Commons commons_;
  std::vector<std::unique_ptr<Worker>> workers_;
};

}  // namespace sidelane::daemon
