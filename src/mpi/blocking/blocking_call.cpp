#include "mpi/blocking/blocking_call.hpp"

#include "api/native_call.hpp"

namespace sidelane::mpi {

using core::Path;

void BlockingCall::describe(const Arguments& arguments, std::pair<Type, Op> reduction) {
  team_.describe(call_, site_.collective);
  call_.function = site_.function;
  if (traits(site_.collective).reduces()) {
    std::tie(call_.type, call_.op) = reduction;
    call_.shape.element = core::traits(call_.type).packed;
  }
  communicator_.blocking_buffers.bind(arguments, call_, false);
}

std::optional<Reason> BlockingCall::weigh() {
  using Kind = core::CollectiveBackend::Kind;
  backend_ = &core::Context::backend_for(team_, policy_);
  const Kind kind = backend_->kind();
  bytes_ = backend_->expected_bytes(call_.shape);
  const bool is_large = bytes_ > always_faster_up_to;
  if (kind == Kind::shared_memory && (!is_large || team_.size() == 1)) return std::nullopt;
  if (kind == Kind::hierarchical && !offloader_.has_rdma) return std::nullopt;

  const core::CollectiveTraits& collective = traits(site_.collective);
  const bool is_rounded = collective.reduces() && core::is_floating(call_.type);  // so no clock may decide
  if (kind == Kind::shared_memory) return is_rounded ? std::nullopt : ask_tuner(Path::sidelane);
  const bool waits_for_all = is_large || (kind == Kind::hierarchical && !collective.rooted());
  return waits_for_all && !is_rounded ? ask_tuner(Path::library) : Reason::blocking;
}

std::optional<Reason> BlockingCall::ask_tuner(Path first) {
  tuned_ = &communicator_.paths.kind_of(site_.collective, bytes_, first);
  if (tuned_->is_on_trial()) {
    run_own(barrier());  // or a late rank would be timed. Such a call waits for its peers anyway.
    trial_began_ = core::Clock::now();
  }
  return tuned_->path() == Path::library ? std::optional(Reason::measured) : std::nullopt;
}

void BlockingCall::count_for_tuner() {
  if (!tuned_->is_on_trial()) return tuned_->count_call();
  if (auto* times = tuned_->count_trial_call(core::Clock::now() - trial_began_, bytes_)) {
    run_own(allreduce(in_place, *times, Op::max));
    tuned_->conclude();
  }
}

// A call of Sidelane's own on the same team, which leaves the program's described.
void BlockingCall::run_own(const Call& call) {
  core::Descriptor programs = std::move(static_cast<core::Descriptor&>(call_));
  core::describe_native(call, team_, call_);
  core::Context::run(team_, policy_);
  static_cast<core::Descriptor&>(call_) = std::move(programs);
  call_.schedule.reset();
}

void BlockingCall::run() {
  communicator_.blocking_buffers.stage_input(call_);
  core::Context::run(team_, policy_,
                     backend_ != nullptr ? *backend_ : core::Context::backend_for(team_, policy_));
  communicator_.blocking_buffers.deliver_output(call_);
}

}  // namespace sidelane::mpi
