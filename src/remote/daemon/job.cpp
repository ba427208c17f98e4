#include "remote/daemon/job.hpp"

#include <sys/socket.h>

#include "remote/daemon/session.hpp"

namespace sidelane::daemon {
namespace {

using namespace std::chrono_literals;

constexpr Clock::duration time_to_flush = 2s;

void hang_up(const Channel& channel) { shutdown(channel.socket().get(), SHUT_RDWR); }

}  // namespace

Job::~Job() {
  for (const Member& member : members_) hang_up(member.applicant.channel);
  for (Member& member : members_) member.thread.join();
  for (const auto& worker : workers_) worker->stop();  // all at once, as they say goodbye to each other
}

void Job::add(Applicant& applicant) {
  const control::Join& join = applicant.join();
  if (ranks_seen_.empty()) size_ = join.size();
  if (join.size() != size_) reject("the job has {} ranks, not {}", size_, join.size());
  if (!ranks_seen_.insert(join.rank()).second) reject("rank {} has joined the job before", join.rank());
  FileDescriptor process = service_.is_node ? open_process(applicant.process) : FileDescriptor();
  Member& member = members_.emplace_back(std::move(applicant));
  member.process = std::move(process);
  try {
    member.thread = std::thread([this, &member] { serve(member); });
  } catch (const std::exception&) {
    applicant = std::move(member.applicant);
    members_.pop_back();
    throw;
  }
}

void Job::housekeep() {
  const std::size_t departed = members_.remove_if([](Member& member) {
    if (member.process && is_readable(member.process)) {
      hang_up(member.applicant.channel);
      member.process = {};
    }
    if (member.is_done) member.thread.join();
    return !member.thread.joinable();
  });
  const std::lock_guard lock(mutex_);
  state_.departed += departed;
}

void Job::prepare_to_sleep(Sleeper& sleeper) {
  sleeper.add(changed_, false);
  for (const Member& member : members_) sleeper.add({member.process.get()});
}

Job::State Job::state() {
  const std::lock_guard lock(mutex_);
  return state_;
}

// The workers take the ranks in turn.
Worker& Job::next_worker() {
  const std::lock_guard lock(mutex_);
  if (workers_.size() < service_.workers) workers_.push_back(std::make_unique<Worker>(service_, commons_));
  state_.workers = workers_.size();
  return *workers_[turn_++ % workers_.size()];
}

void Job::note_transports(std::string transports) {
  const std::lock_guard lock(mutex_);
  state_.transports = std::move(transports);
  changed_.ring();
}

void Job::serve(Member& member) {
  Applicant& applicant = member.applicant;
  Channel& channel = applicant.channel;
  try {
    Worker& worker = next_worker();
    Session session(channel, applicant.join(), service_, applicant.process, counters_, worker);
    applicant.first_message = {};
    note_transports(session.transports());
    worker.serve(session);
    session.close();
  } catch (const std::exception&) {  // the fault makes the rank close its memory to us
    const Error error = current_error();
    service_.log(fmt::format("dropped {}: {}", applicant.origin, error.what()));
    channel.builder().Clear();
    channel.send_fault(error);
  }
  Sleeper sleeper;
  const Clock::time_point deadline = Clock::now() + time_to_flush;
  for (channel.flush(); channel.backlog() > 0 && Clock::now() < deadline; channel.flush()) {
    sleeper.add({channel.socket().get(), POLLOUT});
    sleeper.sleep(100ms);
  }
  member.is_done = true;
  changed_.ring();
}

}  // namespace sidelane::daemon
