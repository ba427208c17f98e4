// One blocking collective on its way through a team's back ends, in the calling thread.
#pragma once

#include "mpi/objects/bound_buffers.hpp"
#include "mpi/offloader.hpp"

namespace sidelane::mpi {

class BlockingCall {
 public:
  // Up to here shared memory saves a library's fixed costs, on any machine. Beyond that, the copies decide.
  static constexpr std::uint64_t always_faster_up_to = 32 * core::KiB;

  BlockingCall(Offloader& offloader, const CallSite& site, Communicator& communicator)
      : offloader_(offloader),
        site_(site),
        communicator_(communicator),
        team_(*communicator.team),
        call_(offloader.context.blocking_call(team_)) {}

  BlockingCall(const BlockingCall&) = delete;
  ~BlockingCall() { communicator_.blocking_buffers.clear(); }

  // False for a call that weigh() would surely leave to the library. It need not be described then.
  static bool may_gain(core::Collective collective, const core::Hosts& hosts,
                       core::FunctionRef<std::uint64_t()> bytes) {
    return traits(collective).pattern <= core::Pattern::reduce_scatter &&
           (hosts.count() == 1 || hosts.count() < hosts.ranks() || bytes() > always_faster_up_to);
  }

  // Checks the arguments. It leaves no trace if it throws.
  void describe(const Arguments& arguments, std::pair<Type, Op> reduction);
  // Under SIDELANE_OFFLOAD=auto: why the library should run the call, if it should.
  std::optional<Reason> weigh();
  // Throws what the back end does.
  void run();
  // After the call, whoever ran it.
  void finish() {
    if (tuned_ != nullptr) count_for_tuner();
  }

  [[nodiscard]] const core::Operation& operation() const { return call_; }

 private:
  std::optional<Reason> ask_tuner(core::Path first);
  void count_for_tuner();
  void run_own(const Call& call);

  Offloader& offloader_;
  const CallSite& site_;
  Communicator& communicator_;
  core::Team& team_;
  core::Operation& call_;
  const core::WaitPolicy& policy_ = offloader_.waiter.policy();
  core::CollectiveBackend* backend_ = nullptr;
  std::uint64_t bytes_ = 0;  // by which it is weighed
  core::PathTuner::Kind* tuned_ = nullptr;
  core::Clock::time_point trial_began_;
};

}  // namespace sidelane::mpi
