#include "mpi/requests/offloaded_request.hpp"

#include "mpi/objects/device.hpp"
#include "mpi/objects/overlap.hpp"

namespace sidelane::mpi {
namespace {

using core::Clock;
using Measure = Counters::Measure;

std::unique_ptr<StagedBuffer> bind_buffer(std::span<const TypedBlock> blocks, bool must_stage,
                                          core::Layout& layout) {
  if (!must_stage && !needs_library(blocks)) {
    lay_out(blocks, layout);
    return nullptr;
  }
  auto staged = std::make_unique<StagedBuffer>(blocks);
  layout.append(core::address_of(staged->copy().data()), staged->copy().size());
  return staged;
}

}  // namespace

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
  describe(arguments, team.topology(), operation_.shape, blocks_);
  Devices::notice_new_runtimes();
  const bool sends_a_copy = check_overlap(blocks_.send, blocks_.receive, operation_.shape, team.topology());
  staged_send_ = bind_buffer(blocks_.send, verify || sends_a_copy, operation_.send);
  staged_receive_ = bind_buffer(blocks_.receive, verify, operation_.receive);
  if (verify) verifier_ = std::make_unique<Verifier>();
  operation_.timed = counters_ != nullptr;
  operation_.function = site.function;
  operation_.persistent = is_persistent();
  if (is_persistent()) {
    starts_ = team.sequence().branch();
  } else {
    operation_.take(team.sequence().next());
  }
}

bool OffloadedRequest::is_bcast_root() const {
  return site_.collective == core::Collective::bcast && operation_.rank() == operation_.shape.root;
}

void OffloadedRequest::start(Clock::time_point began) {
  if (is_persistent()) operation_.take(starts_.next());
  if (staged_send_) staged_send_->read_user(staged_send_->copy());
  // The whole copy is written back, so parts that the collective leaves alone must be read first, like
  // inputs.
  const core::CollectiveTraits& kind = traits(site_.collective);
  if (staged_receive_ && (operation_.shape.in_place || is_bcast_root() || kind.on_neighbors())) {
    staged_receive_->read_user(staged_receive_->copy());
  }
  if (verifier_) verifier_->begin(context_, operation_);

  result_.reset();
  active_ = true;
  const bool waits = site_.mode == Mode::blocking && !verifier_;
  context_.post(operation_,
                waits ? core::ProgressDriver::Caller::waits : core::ProgressDriver::Caller::computes);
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
      if (const auto difference = verifier_->find_difference(operation_, *staged_receive_))
        report_difference(*difference);
    } else if (staged_receive_ && !is_bcast_root()) {
      staged_receive_->write_user();
    }
    result_ = MPI_SUCCESS;
  } catch (const std::exception&) {
    const MpiError error = current_mpi_error();
    // One rank has reported a stall for all.
    if (!operation_.error || operation_.error->status() != SIDELANE_TIMED_OUT)
      core::say(fmt::format("{} failed on rank {}: {} ({})", site_.function, operation_.rank(), error.what(),
                            operation_.place()));
    result_ = error.error_class();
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
  staged_send_.reset();
  staged_receive_.reset();
  verifier_.reset();
}

}  // namespace sidelane::mpi
