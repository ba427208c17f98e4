#include "remote/daemon/supervisor.hpp"

#include <unistd.h>

#include <filesystem>

namespace sidelane::daemon {
namespace {

std::uint64_t open_descriptors(pid_t process) {
  std::error_code error;
  std::uint64_t count = 0;
  for (std::filesystem::directory_iterator entry(fmt::format("/proc/{}/fd", process), error), end;
       !error && entry != end; entry.increment(error))
    ++count;
  return count;
}

}  // namespace

Supervisor::Entry::Entry(const Service& service, const Key::Bytes& of_secret, const control::Join& join)
    : fingerprint(of_secret),
      program(printable(text_of(join.program()), 64)),
      host(printable(text_of(join.host()), 64)),
      size(join.size()),
      process(service) {}

std::uint64_t Supervisor::Entry::id() const {
  std::uint64_t id = 0;
  std::memcpy(&id, fingerprint.data(), sizeof id);
  return id;
}

// A rank belongs to the job whose secret it has. Only that job's ranks know it.
void Supervisor::add(Applicant& applicant) {
  const control::Join& join = applicant.join();
  const std::span secret = bytes_of(join.secret());
  if (secret.size() != sizeof(Key::Bytes)) reject("a control message is malformed");
  const Key::Bytes fingerprint = service_.key.sign("job id", secret);
  auto job = std::find_if(jobs_.begin(), jobs_.end(), [&](const Entry& entry) {
    return entry.fingerprint == fingerprint && !entry.process.is_ending();
  });
  if (job == jobs_.end()) {
    job = jobs_.emplace(jobs_.end(), service_, fingerprint, join);
    ++jobs_served_;
    service_.log(fmt::format("job {:016x} begins: {} with {} ranks, on {} at {}; process {}", job->id(),
                             job->program, job->size, job->host, applicant.origin, job->process.pid()));
  }
  job->process.hand_over(applicant);
}

std::size_t Supervisor::ranks() const {
  std::size_t ranks = 0;
  for (const Entry& job : jobs_) ranks += job.process.ranks();
  return ranks;
}

void Supervisor::housekeep() {
  jobs_.remove_if([&](Entry& job) {
    if (job.process.poll()) return false;
    service_.log(fmt::format("job {:016x} {}", job.id(), job.process.fate()));
    completed_ += job.process.counters().completed;
    bytes_ += job.process.counters().bytes;
    peak_resident_ =
        std::max(peak_resident_, process_memory(getpid(), "VmRSS:") + job.process.peak_resident());
    return true;
  });
}

void Supervisor::prepare_to_sleep(Sleeper& sleeper) {
  for (Entry& job : jobs_) job.process.prepare_to_sleep(sleeper);
}

// It asks no job, so one that hangs or is stopped cannot keep the answer back.
void Supervisor::send_status(Channel& channel) {
  MessageBuilder& builder = channel.builder();
  std::uint64_t completed = completed_;
  std::uint64_t bytes = bytes_;
  std::uint64_t resident = process_memory(getpid(), "VmRSS:");
  std::uint64_t peak = process_memory(getpid(), "VmHWM:");
  std::uint64_t descriptors = open_descriptors(getpid());
  std::vector<Built<control::JobStatus>> jobs;
  for (const Entry& job : jobs_) {
    const JobProcess& process = job.process;
    const JobCounters& counters = process.counters();
    completed += counters.completed;
    bytes += counters.bytes;
    resident += process_memory(process.pid(), "VmRSS:");
    peak += process_memory(process.pid(), "VmHWM:");
    descriptors += open_descriptors(process.pid());
    jobs.push_back(control::CreateJobStatusDirect(
        builder, job.id(), job.program.c_str(), job.host.c_str(), static_cast<int>(process.ranks()), job.size,
        process.workers(), seconds(Clock::now() - job.began), counters.in_flight, counters.completed,
        counters.bytes, counters.memory, process.transports().c_str(), process.pid()));
  }
  peak_resident_ = std::max(peak_resident_, peak);
  channel.send(control::CreateStatusDirect(builder, SIDELANE_VERSION, seconds(Clock::now() - began_),
                                           resident, peak_resident_, descriptors, jobs_served_, completed,
                                           bytes, &jobs));
}

}  // namespace sidelane::daemon
