#include "mpi/requests/request_table.hpp"

namespace sidelane::mpi {
namespace {

// The library never sees these handles in a completion call: we put null requests in their place.
#ifdef OPEN_MPI

// It must be a real object, which Fortran's handles can be converted to and from. It is complete from the
// start: Open MPI 5's Fortran bindings take any other for one of their collective requests, and write past
// its end.
MPI_Request new_handle() {
  MPI_Request handle{};
  const auto query = [](void*, MPI_Status*) {
    core::say(
        "a request of an offloaded collective went to a PMPI_ function; remove the profiler, or set "
        "SIDELANE_OFFLOAD=off");
    return LIBRARY(MPI_Abort)(MPI_COMM_WORLD, 1);
  };
  const auto free = [](void*) { return MPI_SUCCESS; };
  const auto cancel = [](void*, int) { return MPI_SUCCESS; };
  check(LIBRARY(MPI_Grequest_start)(query, free, cancel, nullptr, &handle), "make a request");
  LIBRARY(MPI_Grequest_complete)(handle);
  return handle;
}

void free_handle(MPI_Request handle) { LIBRARY(MPI_Request_free)(&handle); }

#else

// MPICH's handles are integers, and its own requests run out. Those just above MPI_REQUEST_NULL are marked as
// invalid in its ABI, so it never hands them out.
MPI_Request new_handle() {
  static std::atomic<int> made = 0;
  const int number = ++made;
  if (number >= 1 << 26) throw std::bad_alloc();
  return MPI_REQUEST_NULL + number;
}

void free_handle(MPI_Request /*handle*/) {}

#endif

}  // namespace

RequestTable::~RequestTable() {
  for (const auto& entry : tasks_) free_handle(entry.first);
}

OffloadedRequest& RequestTable::acquire() {
  if (has_orphans_.load(std::memory_order_relaxed)) reap_orphans();
  std::unique_lock lock(mutex_);
  if (spare_.empty()) {
    lock.unlock();
    auto task = std::make_unique<OffloadedRequest>(context_, counters_, new_handle());
    lock.lock();
    spare_.push_back(task.get());
    tasks_.emplace(task->handle(), std::move(task));
  }
  OffloadedRequest& task = *spare_.back();
  spare_.pop_back();
  in_use_.store(tasks_.size() - spare_.size(), std::memory_order_release);
  return task;
}

void RequestTable::release(OffloadedRequest& task) {
  task.clear();
  const std::lock_guard lock(mutex_);
  spare_.push_back(&task);
  in_use_.store(tasks_.size() - spare_.size(), std::memory_order_release);
}

void RequestTable::orphan(OffloadedRequest& task) {
  const std::lock_guard lock(mutex_);
  orphans_.push_back(&task);
  has_orphans_ = true;
}

bool RequestTable::reap_orphans() {
  std::unique_lock lock(mutex_);
  const std::vector<OffloadedRequest*> orphans = std::exchange(orphans_, {});
  has_orphans_ = false;
  lock.unlock();
  for (OffloadedRequest* task : orphans) {
    if (!task->is_done()) {
      orphan(*task);
      continue;
    }
    task->deliver();
    release(*task);
  }
  return !has_orphans_;
}

OffloadedRequest* RequestTable::find(MPI_Request request) {
  const std::lock_guard lock(mutex_);
  const auto found = tasks_.find(request);
  return found == tasks_.end() ? nullptr : found->second.get();
}

}  // namespace sidelane::mpi
