// An engine for the ranks of one communicator, and the all-to-alls that run on it.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "mpi/runtime.hpp"

namespace sidelane::compat {

struct Alltoall {
  const char* function;  // for messages
  const void* send;
  int send_count;
  MPI_Datatype send_type;
  void* receive;
  int receive_count;
  MPI_Datatype receive_type;
};

// A posted call. It may outlive its session, which completes it before it closes.
struct Exchange {
  mpi::OffloadedRequest* request = nullptr;  // null once it is over
  int result = MPI_SUCCESS;

  [[nodiscard]] bool is_over() const { return request == nullptr; }
};

// A result beside MPI's error classes, which have none for it.
inline constexpr int timed_out = -1;

// For one thread at a time. Results are MPI error classes or timed_out, of which the user has been told.
class Session {
 public:
  using Adjust = core::FunctionRef<void(core::Settings&)>;

  // Collective. `adjust` may change or reject the settings. Null on all ranks if the engine cannot start.
  static std::shared_ptr<Session> open(const char* function, MPI_Comm comm, Adjust adjust);
  Session(const Session&) = delete;
  // Collective, and done by MPI_Finalize at the latest. Again, it does nothing.
  void close();
  [[nodiscard]] bool is_open() const { return runtime_ != nullptr; }
  // Its own copy of the communicator.
  [[nodiscard]] MPI_Comm comm() const { return comm_; }
  [[nodiscard]] int size() const { return runtime_->offloader()->context.world().size(); }

  int run(const Alltoall& call);
  // A call that is refused is over at once.
  std::shared_ptr<Exchange> post(const Alltoall& call);

  void poll();
  void wait_until(core::FunctionRef<bool()> done);
  int wait(const Exchange& exchange);

 private:
  Session(MPI_Comm comm, std::unique_ptr<mpi::Runtime> runtime) : comm_(comm), runtime_(std::move(runtime)) {}
  int enter(const Alltoall& call, MPI_Request* request);
  [[nodiscard]] std::vector<mpi::OffloadedRequest*> requests_in_flight() const;
  void collect();

  MPI_Comm comm_;  // the runtime's
  std::unique_ptr<mpi::Runtime> runtime_;
  std::vector<std::shared_ptr<Exchange>> in_flight_;
};

// Throws before MPI_Init and after MPI_Finalize, where the library would end the process.
void require_mpi();

// Makes a key whose attribute no duplicate inherits.
int make_key(MPI_Comm_delete_attr_function* on_delete);

// Runs the body of a C function. If that throws, it tells the user and returns `failure`.
template <class Result>
Result guarded(const char* function, Result failure, const auto& body) noexcept {
  try {
    return body();
  } catch (const std::exception& error) {
    core::say(fmt::format("{}: {}", function, error.what()));
    return failure;
  }
}

}  // namespace sidelane::compat
