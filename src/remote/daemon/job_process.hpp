// The process that serves one job on a DPU, as the service sees it.
//
// It is forked and not executed anew, so it needs no path to the program and runs under an emulator too. That
// is safe because the service has one thread, and has opened no network device.
#pragma once

#include "remote/daemon/accounting.hpp"
#include "remote/daemon/jobs.hpp"

namespace sidelane::daemon {

class JobProcess {
 public:
  explicit JobProcess(const Service& service);
  JobProcess(const JobProcess&) = delete;
  ~JobProcess();

  void hand_over(Applicant& applicant);
  // Takes in the process's reports, and ends it after its last rank. False once it is gone.
  bool poll();
  void prepare_to_sleep(Sleeper& sleeper);
  // Once it is gone: "has ended", or what happened to it.
  [[nodiscard]] std::string fate() const;

  [[nodiscard]] pid_t pid() const { return pid_; }
  [[nodiscard]] bool is_ending() const { return kill_at_.has_value(); }
  [[nodiscard]] std::size_t ranks() const { return arrived_ - departed_; }
  [[nodiscard]] int workers() const { return workers_; }
  [[nodiscard]] const std::string& transports() const { return transports_; }
  [[nodiscard]] const JobCounters& counters() const { return *counters_; }
  // Once it is gone.
  [[nodiscard]] std::uint64_t peak_resident() const { return peak_resident_; }

 private:
  void reap();

  Mapping shared_page_;
  JobCounters* counters_;
  std::optional<Channel> channel_;
  pid_t pid_ = 0;
  std::size_t arrived_ = 0;
  std::size_t departed_ = 0;
  int workers_ = 0;
  std::string transports_;
  std::optional<Clock::time_point> kill_at_;
  bool is_silent_ = false;  // its socket has closed
  std::optional<int> wait_status_;
  std::uint64_t peak_resident_ = 0;
};

// A line of /proc/PID/status in bytes, such as "VmRSS:". Zero if the process is gone.
std::uint64_t process_memory(pid_t process, std::string_view name);

}  // namespace sidelane::daemon
