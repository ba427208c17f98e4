#include "mpi/requests/offloaded_request.hpp"

namespace sidelane::mpi {
namespace {

using core::Clock;

thread_local sidelane_status last_status = SIDELANE_OK;

}  // namespace

int report_failure(const char* function, const core::Operation& call) {
  const MpiError error = current_mpi_error();
  last_status = core::current_error().status();
  // One rank has reported a stall for all, and likewise a lost engine.
  if (last_status != SIDELANE_TIMED_OUT && !(call.error && call.is_error_reported))
    core::say(
        fmt::format("{} failed on rank {}: {} ({})", function, call.rank(), error.what(), call.place()));
  return error.error_class();
}

sidelane_status last_failure() { return last_status; }

void OffloadedRequest::prepare(const CallSite& site, const Communicators::Entry& communicator,
                               const Arguments& arguments, std::pair<Type, Op> reduction, bool verify) {
  site_ = site;
  communicator_ = communicator;
  core::Team& team = *communicator->team;
  team.describe(operation_, site.collective);
  buffers_.bind(site, arguments, reduction, operation_, verify);
  if (verify) verifier_ = std::make_unique<Verifier>();
  operation_.timed = meter_.is_on();
  operation_.persistent = is_persistent();
  if (is_persistent()) {
    starts_ = team.sequence().branch();
  } else {
    operation_.take(context_.skip(team));
  }
}

void OffloadedRequest::start(Clock::time_point began) {
  if (is_persistent()) operation_.take(starts_.next());
  operation_.float_mode = core::current_float_mode();
  buffers_.stage_input(operation_);
  if (verifier_) verifier_->begin(context_, operation_);

  result_.reset();
  active_ = true;
  context_.post(operation_, core::ProgressDriver::Caller::computes);
  meter_.count_post(operation_, times_, began);
}

int OffloadedRequest::deliver() {
  if (result_) return *result_;
  meter_.count_end(operation_, times_);
  try {
    if (operation_.error) throw Error(*operation_.error);
    if (verifier_) {
      verifier_->compare(operation_, buffers_.receive_copy(), meter_);
    } else {
      buffers_.deliver_output(operation_);
    }
    result_ = MPI_SUCCESS;
  } catch (const std::exception&) {
    result_ = report_failure(site_.function, operation_);
  }
  return *result_;
}

void OffloadedRequest::clear() {
  active_ = false;
  context_.engine().retire(operation_);
  communicator_.reset();
  operation_.team.reset();
  buffers_.clear();
  verifier_.reset();
}

}  // namespace sidelane::mpi
