#include "mpi/progress/completion.hpp"

namespace sidelane::mpi {

// NOLINTNEXTLINE(*-member-init): room_ is raw memory
Completion::Completion(Observer& observer, int count, const MPI_Request* requests)
    : call_(observer), observer_(observer), requests_(requests) {
  if (observer.thread_) observer.thread_->note_return();
  if (requests != nullptr && count > 0) before_.assign(requests, requests + count);
}

MPI_Status* Completion::statuses(MPI_Status* programs) {
  if (!call_.is_timed() || before_.empty()) return programs;
  if (programs == MPI_STATUSES_IGNORE) {
    own_statuses_.resize(before_.size());
    programs = own_statuses_.data();
  }
  statuses_ = programs;
  return programs;
}

void Completion::finish(int result, const Results& results) {
  const core::Clock::duration time = call_.end();
  const int size = static_cast<int>(before_.size());
  const std::lock_guard lock(observer_.mutex_);
  if (result != MPI_SUCCESS) {
    // A persistent request does not show whether it has ended, and counts as open until it is next completed.
    for (int i = 0; i < size; ++i) {
      if (requests_[i] == MPI_REQUEST_NULL) complete(i, nullptr);
    }
  } else if (results.flag == nullptr || *results.flag != 0) {
    const int listed = results.count != nullptr ? *results.count : 1;
    for (int i = 0; i < (results.indices != nullptr ? listed : size); ++i) {
      const int index = results.indices != nullptr ? results.indices[i] : i;
      if (index >= 0 && index < size) complete(index, statuses_ != nullptr ? statuses_ + i : nullptr);
    }
  }
  if (!call_.is_timed()) return;
  share_time(time, results.is_test);
  if (!completed_.empty()) observer_.profiler_->count_completed(completed_);
}

void Completion::complete(int index, const MPI_Status* status) {
  MPI_Request handle = std::exchange(before_[index], MPI_REQUEST_NULL);
  // Another thread may have been given the handle again by now.
  const bool is_persistent = requests_[index] != MPI_REQUEST_NULL;
  const auto [first, last] = observer_.requests_.equal_range(handle);
  const auto found = std::find_if(first, last, [&](const auto& entry) {
    return entry.second.is_active && entry.second.is_persistent == is_persistent;
  });
  if (found == last) return;
  observer_.deactivate(found->second);
  if (call_.is_timed()) {
    Transfer& transfer = completed_.emplace_back(found->second.flight).transfer;
    if (status != nullptr && transfer.kind == kind_of(core::message_receive))
      transfer.bytes = std::min(transfer.bytes, received_bytes(*status));
  }
  if (is_persistent) return;
  observer_.requests_.erase(found);
  --observer_.known_;
}

// The time goes to the requests that the call has completed, by their sizes; if there are none, to those that
// it has tested.
void Completion::share_time(core::Clock::duration time, bool is_test) {
  std::pmr::vector<Profiler::Flight*> flights(&memory_);
  for (Profiler::Flight& flight : completed_) flights.push_back(&flight);
  for (std::size_t i = 0; completed_.empty() && i < before_.size(); ++i) {
    const auto found = observer_.requests_.find(before_[i]);
    if (found == observer_.requests_.end() || !found->second.is_active) continue;
    flights.push_back(&found->second.flight);
    flights.back()->is_polled = is_test;
  }
  if (flights.empty()) return observer_.profiler_->count_blocking({.kind = CallKind::other_wait}, time);
  double all = 0;
  for (const Profiler::Flight* flight : flights) all += flight->weight();
  for (Profiler::Flight* flight : flights)
    flight->in_mpi += std::chrono::duration_cast<core::Clock::duration>(time * (flight->weight() / all));
}

}  // namespace sidelane::mpi
