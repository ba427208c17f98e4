// An array of requests that may mix ours, the library's and null ones, and MPI's ways to complete it.
#pragma once

#include <memory_resource>

#include "mpi/router.hpp"

namespace sidelane::mpi {

class RequestSet {
 public:
  // MPI_Request_get_status and its kin only look.
  enum class Effect { complete, look };

  RequestSet(Offloader* offloader, int count, const MPI_Request* requests, Effect effect = Effect::complete);
  RequestSet(const RequestSet&) = delete;

  // If not, the caller passes its call to the library as it is.
  [[nodiscard]] bool has_ours() const { return has_ours_; }

  // With `flag` these test, and with null they wait.
  int one(int* flag, MPI_Status* status);
  int all(int* flag, MPI_Status* statuses);
  int any(int* index, int* flag, MPI_Status* status);
  int some(bool wait, int* count, int* indices, MPI_Status* statuses);

 private:
  void advance(bool wait, core::FunctionRef<bool()> done);
  int finish(std::size_t index, MPI_Status* status, std::optional<int> reported = std::nullopt);
  int advance_theirs(MPI_Status* statuses);
  void await_all();
  void copy_back();
  [[nodiscard]] int size() const { return static_cast<int>(theirs_.size()); }

  Offloader* offloader_;
  MPI_Request* requests_;
  Effect effect_;
  bool has_ours_ = false;
  bool raised_ = false;
  std::array<std::byte, 1024> room_;  // most calls need no allocation
  std::pmr::monotonic_buffer_resource memory_{room_.data(), room_.size()};
  std::pmr::vector<MPI_Request> theirs_{&memory_};  // with null in place of ours
  std::pmr::vector<int> their_positions_{&memory_};
  std::pmr::vector<OffloadedRequest*> active_{&memory_};
  std::pmr::vector<int> positions_{&memory_};  // of the active ones
};

}  // namespace sidelane::mpi
