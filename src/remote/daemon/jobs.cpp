#include "remote/daemon/jobs.hpp"

#include <filesystem>
#include <fstream>

namespace sidelane::daemon {
namespace {

using namespace std::chrono_literals;

// A rank says nothing between its admission and that of its job's last rank.
constexpr Clock::duration time_to_join = 60s;

// A line of /proc/self/status, in bytes.
std::uint64_t own_memory(std::string_view name) {
  std::ifstream status("/proc/self/status");
  std::uint64_t kibibytes = 0;
  for (std::string word; status >> word && word != name;) {
  }
  status >> kibibytes;
  return kibibytes * KiB;
}

std::uint64_t open_descriptors() {
  std::error_code ignored;
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd", ignored), {});
}

}  // namespace

// A rank's place in its job, which ends with its last rank.
class Jobs::JobMember {
 public:
  JobMember(Jobs& jobs, const control::Join& join, const std::string& origin) : jobs_(jobs), id_(join.job()) {
    const std::lock_guard lock(jobs.mutex_);
    const auto [entry, is_new] = jobs.jobs_.try_emplace(id_);
    job_ = &entry->second;
    counters_ = job_->ranks.emplace(job_->ranks.end());
    if (!is_new) return;
    ++jobs.jobs_served_;
    job_->program = printable(text_of(join.program()), 64);
    job_->host = printable(text_of(join.host()), 64);
    job_->size = join.size();
    jobs.service_.log(fmt::format("job {:016x} begins: {} with {} ranks, on {} at {}", id_, job_->program,
                                  job_->size, job_->host, origin));
  }
  JobMember(const JobMember&) = delete;

  ~JobMember() {
    const std::lock_guard lock(jobs_.mutex_);
    jobs_.gone_.completed += counters_->completed;
    jobs_.gone_.bytes += counters_->bytes;
    job_->ranks.erase(counters_);
    if (!job_->ranks.empty()) return;
    jobs_.service_.log(fmt::format("job {:016x} has ended", id_));
    jobs_.jobs_.erase(id_);
  }

  RankCounters& counters() { return *counters_; }

  // The workers take the ranks in turn.
  Worker& worker_for(const Session& session) {
    const std::lock_guard lock(jobs_.mutex_);
    job_->transports = session.transports();
    if (job_->workers.size() < jobs_.service_.workers)
      job_->workers.push_back(std::make_unique<Worker>(jobs_.service_));
    return *job_->workers[job_->ranks_seen++ % job_->workers.size()];
  }

 private:
  Jobs& jobs_;
  std::uint64_t id_;
  Job* job_ = nullptr;
  std::list<RankCounters>::iterator counters_;
};

void Jobs::serve(Channel& channel, pid_t process, const std::string& origin) {
  const control::Message& first = channel.await(Clock::now() + time_to_join);
  if (first.body_type() == control::Body::StatusQuery) return send_status(channel);
  const auto& join = expect<control::Join>(first);
  JobMember member(*this, join, origin);
  Session session(channel, join, service_, process, member.counters());
  member.worker_for(session).serve(session);
  session.close();
}

void Jobs::send_status(Channel& channel) {
  const std::lock_guard lock(mutex_);
  MessageBuilder& builder = channel.builder();
  std::uint64_t completed = gone_.completed;
  std::uint64_t bytes = gone_.bytes;
  std::vector<Built<control::JobStatus>> jobs;
  for (const auto& [id, job] : jobs_) {
    RankCounters sum;
    for (const RankCounters& rank : job.ranks) {
      sum.in_flight += rank.in_flight;
      sum.completed += rank.completed;
      sum.bytes += rank.bytes;
      sum.memory += rank.memory;
    }
    completed += sum.completed;
    bytes += sum.bytes;
    jobs.push_back(control::CreateJobStatusDirect(
        builder, id, job.program.c_str(), job.host.c_str(), static_cast<int>(job.ranks.size()), job.size,
        static_cast<int>(job.workers.size()), seconds(Clock::now() - job.began), sum.in_flight, sum.completed,
        sum.bytes, sum.memory, job.transports.c_str()));
  }
  channel.send(control::CreateStatusDirect(builder, SIDELANE_VERSION, seconds(Clock::now() - began_),
                                           own_memory("VmRSS:"), own_memory("VmHWM:"), open_descriptors(),
                                           jobs_served_, completed, bytes, &jobs));
}

}  // namespace sidelane::daemon
