#include "mpi/requests/request_table.hpp"

#include "mpi/abi/request_handles.hpp"

namespace sidelane::mpi {

RequestTable::~RequestTable() {
  for (const auto& entry : requests_) free_handle(entry.first);
}

OffloadedRequest& RequestTable::acquire() {
  if (has_freed_.load(std::memory_order_relaxed)) release_freed();
  std::unique_lock lock(mutex_);
  if (spare_.empty()) {
    lock.unlock();
    auto offloaded = std::make_unique<OffloadedRequest>(context_, meter_, new_handle());
    lock.lock();
    spare_.push_back(offloaded.get());
    requests_.emplace(offloaded->handle(), std::move(offloaded));
  }
  OffloadedRequest& offloaded = *spare_.back();
  spare_.pop_back();
  in_use_.store(requests_.size() - spare_.size(), std::memory_order_release);
  return offloaded;
}

void RequestTable::release(OffloadedRequest& offloaded) {
  offloaded.clear();
  const std::lock_guard lock(mutex_);
  spare_.push_back(&offloaded);
  in_use_.store(requests_.size() - spare_.size(), std::memory_order_release);
}

void RequestTable::release_when_done(OffloadedRequest& offloaded) {
  const std::lock_guard lock(mutex_);
  freed_.push_back(&offloaded);
  has_freed_ = true;
}

bool RequestTable::release_freed() {
  std::unique_lock lock(mutex_);
  const std::vector<OffloadedRequest*> freed = std::exchange(freed_, {});
  has_freed_ = false;
  lock.unlock();
  for (OffloadedRequest* offloaded : freed) {
    if (!offloaded->is_done()) {
      release_when_done(*offloaded);
      continue;
    }
    offloaded->deliver();
    release(*offloaded);
  }
  return !has_freed_;
}

OffloadedRequest* RequestTable::find(MPI_Request request) {
  const std::lock_guard lock(mutex_);
  const auto found = requests_.find(request);
  return found == requests_.end() ? nullptr : found->second.get();
}

}  // namespace sidelane::mpi
