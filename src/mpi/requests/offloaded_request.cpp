#include "mpi/requests/offloaded_request.hpp"

namespace sidelane::mpi {
namespace {

using core::Clock;
using Measure = Counters::Measure;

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
  if (traits(site.collective).reduces()) {
    std::tie(operation_.type, operation_.op) = reduction;
    operation_.shape.element = core::traits(operation_.type).packed;
  }
  buffers_.bind(arguments, operation_, verify);
  if (verify) verifier_ = std::make_unique<Verifier>();
  operation_.timed = counters_ != nullptr;
  operation_.function = site.function;
  operation_.persistent = is_persistent();
  if (is_persistent()) {
    starts_ = team.sequence().branch();
  } else {
    operation_.take(context_.skip(team));
  }
}

void OffloadedRequest::start(Clock::time_point began) {
  if (is_persistent()) operation_.take(starts_.next());
  buffers_.stage_input(operation_);
  if (verifier_) verifier_->begin(context_, operation_);

  result_.reset();
  active_ = true;
  context_.post(operation_, core::ProgressDriver::Caller::computes);
  if (counters_ == nullptr) return;
  began_ = began;
  hidden_since_ = Clock::now();
  waited_ = {};
  trace(core::Timeline::Kind::post, began, hidden_since_);
  counters_->add(site_.collective, Measure::calls, 1);
  counters_->add(site_.collective, Measure::bytes,
                 std::max(operation_.send.size(), operation_.receive.size()));
  counters_->add(site_.collective, Measure::exposed_ns, hidden_since_ - began);
}

void OffloadedRequest::trace(core::Timeline::Kind kind, Clock::time_point from, Clock::time_point to) const {
  if (core::Timeline* timeline = context_.timeline()) {
    timeline->add({from, to, operation_.sequence.number,
                   std::max(operation_.send.size(), operation_.receive.size()), -1, kind, site_.collective});
  }
}

void OffloadedRequest::count_wait(Clock::time_point from, Clock::time_point to, int requests) {
  counters_->add(site_.collective, Measure::exposed_ns, (to - from) / requests);
  waited_ += (to - from) / requests;
  const Clock::time_point until = operation_.pending() ? to : std::min(to, operation_.finished_at);
  if (until > from) hidden_since_ += until - from;
}

// A wait is "at once" if the program was elsewhere for under a tenth of the time in flight.
void OffloadedRequest::count_overlap() const {
  const Clock::duration hidden = operation_.finished_at - hidden_since_;
  counters_->add(site_.collective, Measure::hidden_ns, hidden);
  if (10 * hidden < operation_.finished_at - began_)
    counters_->add(site_.collective, Measure::waited_at_once_ns, waited_);
}

int OffloadedRequest::deliver() {
  if (result_) return *result_;
  trace(core::Timeline::Kind::operation, began_, operation_.finished_at);
  if (counters_ != nullptr && site_.mode != Mode::blocking) count_overlap();
  try {
    if (operation_.error) throw Error(*operation_.error);
    if (verifier_) {
      if (const auto difference = verifier_->find_difference(operation_, buffers_.receive_copy()))
        report_difference(*difference);
    } else {
      buffers_.deliver_output(operation_);
    }
    result_ = MPI_SUCCESS;
  } catch (const std::exception&) {
    result_ = report_failure(site_.function, operation_);
  }
  return *result_;
}

void OffloadedRequest::report_difference(const std::string& difference) const {
  static std::atomic<bool> reported = false;
  if (counters_ != nullptr) counters_->add(site_.collective, Measure::differences, 1);
  if (reported.exchange(true)) return;
  core::say(fmt::format("verify: first difference on rank {} of the job, in {}: {}", context_.world().rank(),
                        site_.function, difference));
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
