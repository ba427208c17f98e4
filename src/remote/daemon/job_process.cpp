#include "remote/daemon/job_process.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>

#include "remote/daemon/job.hpp"
#include "transport/shm/shared_file.hpp"

namespace sidelane::daemon {
namespace {

using namespace std::chrono_literals;

constexpr Clock::duration time_to_exit = 10s;

// The kernel's limit on a job, for what its ranks' accounts cannot see: libfabric's buffers, stacks and
// pools.
void limit_data(std::uint64_t at_start, const Service& service, std::size_t ranks) {
  constexpr std::uint64_t for_the_job = 512 * MiB;
  constexpr std::uint64_t for_a_thread = 192 * MiB;
  const std::uint64_t for_a_rank = std::min(service.limits.memory_bytes, std::uint64_t{1} << 40) +
                                   (service.peer_workers + 1) * for_a_thread;
  rlimit limit{};
  if (getrlimit(RLIMIT_DATA, &limit) != 0) fail_system_call("getrlimit");
  limit.rlim_cur = std::min<rlim_t>(at_start + for_the_job + ranks * for_a_rank, limit.rlim_max);
  if (setrlimit(RLIMIT_DATA, &limit) != 0) fail_system_call("setrlimit");
}

// Closes all that the new process has inherited but `kept`: above all, other jobs' connections.
FileDescriptor leave_the_service(pid_t service, const FileDescriptor& kept) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != service) _exit(1);
  constexpr int first = STDERR_FILENO + 1;
  FileDescriptor moved(dup2(kept.get(), first), "dup");
  close_descriptors_from(first + 1);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  std::ofstream("/proc/self/oom_score_adj") << 500;  // the kernel takes a job before the service
  return moved;
}

// Returns when the service hangs up.
void serve_job(const Service& service, Channel channel, JobCounters& counters) {
  channel.limit_messages(4 * longest_introduction);
  const std::uint64_t data_at_start = process_memory(getpid(), "VmData:");
  Job job(service, counters);
  Job::State reported;
  std::size_t arrived = 0;
  std::size_t refused = 0;
  for (Sleeper sleeper;; sleeper.sleep(1h)) {
    const control::Message* message = nullptr;
    try {
      message = channel.receive();
    } catch (const Error&) {
      return;
    }
    if (message != nullptr) {
      const auto& rank = expect<control::Handover>(*message);
      const std::span first = bytes_of(rank.first_message());
      Applicant applicant{Channel(channel.take_file(), *rank.channel()),
                          {first.begin(), first.end()},
                          text_of(rank.origin())};
      try {
        limit_data(data_at_start, service, ++arrived);
        job.add(applicant);
      } catch (const std::exception&) {
        service.log(fmt::format("refused {}: {}", applicant.origin, current_error().what()));
        applicant.channel.send_fault(current_error());
        ++refused;
      }
    }
    job.housekeep();
    Job::State state = job.state();
    state.departed += refused;
    if (state != reported) {
      channel.send(control::CreateJobReportDirect(channel.builder(), state.departed,
                                                  static_cast<int>(state.workers), state.transports.c_str()));
      reported = std::move(state);
    }
    channel.flush();
    sleeper.add(channel, true);
    job.prepare_to_sleep(sleeper);
  }
}

}  // namespace

std::uint64_t process_memory(pid_t process, std::string_view name) {
  std::ifstream status(fmt::format("/proc/{}/status", process));
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with(name)) return std::strtoull(line.c_str() + name.size(), nullptr, 10) * KiB;
  }
  return 0;
}

JobProcess::JobProcess(const Service& service)
    : shared_page_(create_memory_file(page_size()), 0, page_size()),
      counters_(new (shared_page_.data()) JobCounters()) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends.data()) != 0)
    fail_system_call("cannot start a process for the job");
  channel_.emplace(FileDescriptor(ends[0], "socketpair"));
  const FileDescriptor theirs(ends[1], "socketpair");
  const pid_t parent = getpid();
  pid_ = fork();
  if (pid_ < 0) fail_system_call("cannot start a process for the job");
  if (pid_ == 0) {
    // Nothing of the service's may be unwound here, as its descriptors' numbers now mean other files.
    try {
      serve_job(service, Channel(leave_the_service(parent, theirs)), *counters_);
    } catch (const std::exception& error) {
      service.log(error.what());
      _exit(1);
    }
    std::exit(0);
  }
  madvise(shared_page_.data(), shared_page_.size(), MADV_DONTFORK);  // later jobs must not reach it
}

JobProcess::~JobProcess() {
  if (!wait_status_) reap();
}

void JobProcess::reap() {
  kill(pid_, SIGKILL);  // which leaves the status of one that has exited as it is
  int status = 0;
  rusage usage{};
  while (wait4(pid_, &status, 0, &usage) < 0 && errno == EINTR) {
  }
  wait_status_ = status;
  peak_resident_ = static_cast<std::uint64_t>(usage.ru_maxrss) * KiB;
}

void JobProcess::hand_over(Applicant& applicant) {
  MessageBuilder& builder = channel_->builder();
  const auto state = applicant.channel.save(builder);
  const auto first = build_bytes(builder, applicant.first_message);
  channel_->send(control::CreateHandover(builder, state, first, builder.CreateString(applicant.origin)),
                 applicant.channel.release_socket());
  ++arrived_;
}

bool JobProcess::poll() try {
  channel_->flush();
  while (const control::Message* message = channel_->receive()) {
    const auto& report = expect<control::JobReport>(*message);
    departed_ = std::min<std::size_t>(report.departed(), arrived_);
    workers_ = report.workers();
    transports_ = printable(text_of(report.transports()));
  }
  // We decide it, since only we know that no further rank is on its way there.
  if (ranks() == 0 && !kill_at_) {
    shutdown(channel_->socket().get(), SHUT_WR);
    kill_at_ = Clock::now() + time_to_exit;
  }
  if (kill_at_ && Clock::now() > *kill_at_) reap();
  return !wait_status_;
} catch (const Error&) {
  // Its end of the socket closes a moment before a process that exits by itself has its status.
  siginfo_t ended{};
  const bool has_ended = waitid(P_PID, pid_, &ended, WEXITED | WNOHANG | WNOWAIT) != 0 || ended.si_pid != 0;
  if (!kill_at_) kill_at_ = Clock::now() + time_to_exit;
  is_silent_ = true;
  if (has_ended || Clock::now() > *kill_at_) reap();
  return !wait_status_;
}

void JobProcess::prepare_to_sleep(Sleeper& sleeper) {
  is_silent_ ? sleeper.add({.limit = 1ms}) : sleeper.add(*channel_, true);
  if (kill_at_) sleeper.add({.limit = 1s});
}

std::string JobProcess::fate() const {
  const int status = wait_status_.value_or(0);
  if (WIFSIGNALED(status))
    return fmt::format("has lost its process to signal {} ({})", WTERMSIG(status),
                       strsignal(WTERMSIG(status)));
  return status == 0 ? "has ended" : fmt::format("has failed with status {}", WEXITSTATUS(status));
}

}  // namespace sidelane::daemon
