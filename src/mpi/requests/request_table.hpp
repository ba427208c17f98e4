// Tasks by their MPI_Request. A task keeps its handle when it is reused, so a repeated call allocates
// nothing.
#pragma once

#include <atomic>
#include <unordered_map>

#include "mpi/objects/optional_mutex.hpp"
#include "mpi/requests/offloaded_request.hpp"

namespace sidelane::mpi {

class TaskTable {
 public:
  TaskTable(core::Context& context, Tally* tally) : context_(context), tally_(tally) {}
  TaskTable(const TaskTable&) = delete;
  ~TaskTable();

  Task& acquire();
  void release(Task& task);
  // For a request that the program frees while it is active. It is released once it is done.
  void orphan(Task& task);
  // True if none is left.
  bool reap_orphans();

  [[nodiscard]] bool in_use() const { return in_use_.load(std::memory_order_acquire) > 0; }
  // Null for the library's requests.
  Task* find(MPI_Request request);

 private:
  core::Context& context_;
  Tally* tally_;
  OptionalMutex mutex_;  // never held across a call to the library
  std::unordered_map<MPI_Request, std::unique_ptr<Task>> tasks_;
  std::vector<Task*> spare_;
  std::vector<Task*> orphans_;
  std::atomic<std::size_t> in_use_ = 0;
  std::atomic<bool> has_orphans_ = false;
};

}  // namespace sidelane::mpi
