// Offloaded calls by their MPI_Request. Each keeps its handle when it is reused, so a repeated call allocates
// nothing.
#pragma once

#include <atomic>
#include <unordered_map>

#include "mpi/objects/optional_mutex.hpp"
#include "mpi/requests/offloaded_request.hpp"

namespace sidelane::mpi {

class RequestTable {
 public:
  RequestTable(core::Context& context, core::Meter& meter) : context_(context), meter_(meter) {}
  RequestTable(const RequestTable&) = delete;
  ~RequestTable();

  OffloadedRequest& acquire();
  void release(OffloadedRequest& offloaded);
  // For a request that the program frees while it is active.
  void release_when_done(OffloadedRequest& offloaded);
  // Releases those of them that are done. True if none is left.
  bool release_freed();

  [[nodiscard]] bool in_use() const { return in_use_.load(std::memory_order_acquire) > 0; }
  // Null for the library's requests.
  OffloadedRequest* find(MPI_Request request);

 private:
  core::Context& context_;
  core::Meter& meter_;
  OptionalMutex mutex_;  // never held across a call to the library
  std::unordered_map<MPI_Request, std::unique_ptr<OffloadedRequest>> requests_;
  std::vector<OffloadedRequest*> spare_;
  std::vector<OffloadedRequest*> freed_;
  std::atomic<std::size_t> in_use_ = 0;
  std::atomic<bool> has_freed_ = false;
};

}  // namespace sidelane::mpi
