// The jobs of a DPU, each in a process of its own.
#pragma once

#include <list>

#include "remote/daemon/job_process.hpp"

namespace sidelane::daemon {

class Supervisor final : public Jobs {
 public:
  explicit Supervisor(const Service& service) : service_(service) {}

  void add(Applicant& applicant) override;
  void send_status(Channel& channel) override;
  [[nodiscard]] std::size_t ranks() const override;
  void housekeep() override;
  void prepare_to_sleep(Sleeper& sleeper) override;

 private:
  struct Entry {
    Entry(const Service& service, const Key::Bytes& of_secret, const control::Join& join);
    // What status and the log show. The secret does not follow from it.
    [[nodiscard]] std::uint64_t id() const;

    Key::Bytes fingerprint;
    std::string program;
    std::string host;
    int size;
    Clock::time_point began = Clock::now();
    JobProcess process;
  };

  const Service& service_;
  const Clock::time_point began_ = Clock::now();
  std::list<Entry> jobs_;
  std::uint64_t jobs_served_ = 0;
  std::uint64_t completed_ = 0;  // both by jobs that have ended
  std::uint64_t bytes_ = 0;
  std::uint64_t peak_resident_ = 0;
};

}  // namespace sidelane::daemon
