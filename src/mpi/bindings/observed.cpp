#include "mpi/bindings/observed.hpp"

namespace sidelane::mpi {

int observe_blocking(Observer& observer, MPI_Status* status, core::FunctionRef<int(MPI_Status*)> library,
                     core::FunctionRef<Transfer(const MPI_Status&)> describe) {
  const Observer::Call call(observer);
  if (!call.is_timed()) return library(status);
  MPI_Status own{};
  if (status == MPI_STATUS_IGNORE) status = &own;
  const int result = library(status);
  if (result == MPI_SUCCESS) call.count_blocking(describe(*status));
  return result;
}

int observe_post(Observer& observer, Mode mode, const MPI_Request* request, core::FunctionRef<int()> library,
                 core::FunctionRef<Transfer()> describe) {
  // The thread is idle, and stays so if this message is small.
  std::optional<Observer::Call> call;
  if (Observer::if_watching() != nullptr) call.emplace(observer);
  const int result = library();
  if (result != MPI_SUCCESS) return result;
  const Transfer transfer = describe();
  if (!observer.follows(transfer)) return result;
  if (!call) call.emplace(observer);
  call->opened(*request, transfer, mode);
  return result;
}

}  // namespace sidelane::mpi
