// Advances the engine and the MPI library together, while the program waits or tests.
#pragma once

#include <atomic>

#include "mpi/progress/library_poller.hpp"
#include "mpi/requests/offloaded_request.hpp"

namespace sidelane::mpi {

class Waiter {
 public:
  using Requests = std::span<OffloadedRequest* const>;

  Waiter(core::Context& context, core::Meter& meter) : context_(context), meter_(meter) {}
  Waiter(const Waiter&) = delete;

  // The time of both counts as exposed time of `requests`.
  void poll(Requests requests);
  // Like the library's own wait, it never sleeps: peers may need the library's answers at any moment. Only
  // while an engine in another process competes for the core does it nap.
  void wait(Requests requests, core::FunctionRef<bool()> done);

  // Runs a collective of Sidelane's own over all ranks, at the end of the job. False if it failed.
  bool run_final(const Call& call);
  // After the last of those. Returns once no rank polls the library any more (see ucx_finalize.hpp), or false
  // if the engine has failed.
  bool end_polling();
  LibraryPoller& library() { return library_; }
  // How wait() waits.
  [[nodiscard]] const core::WaitPolicy& policy() const { return policy_; }

 private:
  [[nodiscard]] core::WaitPolicy napping_policy() const {
    return {.longest_sleep = std::chrono::microseconds(100), .when_idle = library_};
  }
  bool run_own(const Call& call, const core::WaitPolicy& policy);
  void wait_beside_daemon(core::FunctionRef<bool()> done);
  void count_wait(Requests requests, core::Clock::time_point since, bool is_traced) const;

  core::Context& context_;
  core::Meter& meter_;
  LibraryPoller library_;
  // Apart from the program's, since a root or a leaf may have made a last call that no other rank has.
  core::Sequence final_calls_ = context_.world().sequence().derive(~std::uint64_t{0});
  bool has_failed_ = false;  // a collective of our own
  std::atomic<core::Clock::time_point> naps_until_{};
  std::atomic<core::Clock::duration> last_naps_{};  // how long the last period of naps was
  core::WaitPolicy policy_{.longest_sleep = {}, .when_idle = library_};
};

}  // namespace sidelane::mpi
