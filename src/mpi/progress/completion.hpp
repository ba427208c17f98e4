// Tells the observer which requests a call of the Wait or Test family has completed.
#pragma once

#include <memory_resource>

#include "mpi/progress/observer.hpp"

namespace sidelane::mpi {

class Completion {
 public:
  // Where the call leaves its results. What it lacks is null.
  struct Results {
    const int* flag = nullptr;     // of the tests, but for Testsome
    const int* count = nullptr;    // of the "some" forms
    const int* indices = nullptr;  // of those and the "any" forms
    bool is_test = false;
  };

  Completion(Observer& observer, int count, const MPI_Request* requests);
  Completion(const Completion&) = delete;

  // The statuses to hand to the call. The report needs them for the sizes that arrive.
  MPI_Status* statuses(MPI_Status* programs);
  void finish(int result, const Results& results);

 private:
  void complete(int index, const MPI_Status* status);
  void share_time(core::Clock::duration time, bool is_test);

  Observer::Call call_;
  Observer& observer_;
  const MPI_Request* requests_;
  const MPI_Status* statuses_ = nullptr;
  std::array<std::byte, 2048> room_;  // most calls need no allocation
  std::pmr::monotonic_buffer_resource memory_{room_.data(), room_.size()};
  std::pmr::vector<MPI_Request> before_{&memory_};  // null once it is known to be complete
  std::pmr::vector<MPI_Status> own_statuses_{&memory_};
  std::pmr::vector<Profiler::Flight> completed_{&memory_};
};

}  // namespace sidelane::mpi
