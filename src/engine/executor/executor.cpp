#include "engine/executor/executor.hpp"

#include <algorithm>

#include "base/backoff.hpp"
#include "base/error.hpp"
#include "engine/executor/arrivals.hpp"

namespace sidelane::core {
namespace {

// Longer copies wait their turn behind the network.
constexpr std::uint64_t immediate_copy_bytes = 16 * KiB;
constexpr std::size_t most_spare_executions = 64;

}  // namespace

Executor::Executor(Network& network, RankMemory& memory, Listener& listener, Options options)
    : network_(network),
      listener_(listener),
      keeps_registrations_(options.keeps_registrations),
      tracker_(listener, options.timeline),
      data_(memory),
      pipeline_(options.chunks != nullptr ? std::make_unique<TransferPipeline>(data_, *options.chunks)
                                          : nullptr),
      messages_(network, *this, options.eager_budget, options.chunks),
      loopback_(messages_, tracker_, data_, pipeline_.get()),
      watchdog_(messages_, executions_, history_, tracker_, listener, options.stalls) {}

void Executor::plan(Operation& operation) {
  if (!operation.schedule) operation.schedule = operation.team->plan(operation.shape);
}

Execution& Executor::execution_of(Operation& operation) {
  if (operation.execution != nullptr) return *operation.execution;
  if (spare_.empty()) spare_.emplace_back();
  executions_.splice(executions_.end(), spare_, spare_.begin());
  Execution& execution = executions_.back();
  execution.position = std::prev(executions_.end());
  execution.operation = &operation;
  execution.state = Execution::State::held;
  operation.execution = &execution;
  return execution;
}

// Null if the operation is over already. Otherwise abort() will find it, whatever is thrown from here on.
Execution* Executor::admit(Operation& operation) {
  try {
    if (!ended_) return &execution_of(operation);
  } catch (const std::bad_alloc&) {
    abort(engine_failure());
  }
  complete(operation, ended_);
  return nullptr;
}

void Executor::start(Operation& operation) {
  Execution* execution = admit(operation);
  if (execution == nullptr) return;
  Operation* after = operation.after;
  execution->state = Execution::State::deferred;
  if (after != nullptr && after->pending()) return execution_of(*after).followers.push_back(execution);
  begin(*execution, after != nullptr ? after->error : std::nullopt);
  settle();
}

void Executor::refuse(Operation& operation, const Error& error) {
  if (Execution* execution = admit(operation)) begin(*execution, error);
  settle();
}

void Executor::cancel(Operation& operation) {
  if (!operation.pending()) return;
  Execution* execution = operation.execution;
  if (execution == nullptr || execution->state != Execution::State::running) {
    if (execution != nullptr && operation.after != nullptr)
      std::erase(operation.after->execution->followers, execution);
    return refuse(operation, cancelled());
  }
  tracker_.fail(*execution, cancelled());
  settle();
}

void Executor::begin(Execution& execution, const std::optional<Error>& initial_error) {
  Operation& operation = *execution.operation;
  ++running_;
  operation.after = nullptr;
  execution.state = Execution::State::running;
  execution.running = 1;
  execution.has_moved = true;
  execution.has_requested = false;
  execution.stall = {};
  execution.card_error.reset();
  execution.undivided = operation.team && operation.divides ? operation.shape.receive.total() : 0;
  if (initial_error) tracker_.fail(execution, *initial_error);
  if (operation.team) {
    execution.id = operation.id;
    execution.signature =
        std::bit_cast<SignatureBytes>(Signature::of(operation.shape, operation.type, operation.op));
    execution.rank = operation.rank();
    execution.peers = *operation.team->peers;
    execution.element = operation.shape.element;
    execution.is_awaited = &operation.awaited;
    if (pipeline_) {
      execution.remote_spaces = 0;
      for (const Space space : {Space::send, Space::receive})
        execution.remote_spaces |=
            data_.memory().is_remote(operation, space) ? 1 << static_cast<int>(space) : 0;
    }
    try {
      if (!initial_error) {
        plan(operation);
        execution.schedule = operation.schedule;
        if (traits(operation.shape.collective).reduces())
          execution.reducer = Reducer(operation.type, operation.op, operation.float_mode);
        operation.is_triggered ? listener_.on_trigger(operation) : take_memory(execution);
        execution.steps.resize(operation.schedule->size());
      }
    } catch (const std::exception&) {
      tracker_.fail(execution, current_error());
    }
    if (!execution.error)
      operation.is_triggered ? tracker_.begin_on_card(execution) : tracker_.begin(execution);
    messages_.open(execution);
  }
  tracker_.release(execution);
}

void Executor::take_memory(Execution& execution) {
  const Operation& operation = *execution.operation;
  if (const auto kept = keeps_registrations_for(operation) ? registered_.find(&operation) : registered_.end();
      kept != registered_.end()) {
    std::swap(execution.scratch, kept->second.scratch);
    std::swap(execution.regions, kept->second.regions);
  }
  if (execution.scratch.size() == 0) execution.scratch = scratch_.take(operation.schedule->scratch_bytes());
}

// After a failure nothing is kept, so that no key that a peer has been given stays valid.
void Executor::give_back_memory(Execution& execution) {
  if (execution.error && keeps_registrations_for(*execution.operation)) retire(*execution.operation);
  if (!execution.regions.empty() && !execution.error && keeps_registrations_for(*execution.operation)) {
    Registered& kept = registered_[execution.operation];
    if (execution.regions.has(Space::scratch)) std::swap(execution.scratch, kept.scratch);
    std::swap(execution.regions, kept.regions);
  }
  execution.regions.clear();
  scratch_.give_back(std::exchange(execution.scratch, {}));
}

// Empties the tracker's queues, which feed one another.
bool Executor::settle() {
  for (bool any = false; !ended_; any = true) {
    if (!tracker_.failed.empty()) {
      withdraw(*tracker_.failed.pop());
    } else if (!tracker_.ready.empty()) {
      run(*tracker_.ready.pop());
    } else if (!tracker_.finished.empty()) {
      finish(*tracker_.finished.pop());
    } else {
      return any;
    }
  }
  return false;
}

void Executor::run(StepState& step) {
  const Step& what = *step.step;
  step.is_remote = step.execution().is_remote(what);
  if (step.context->error) {
    tracker_.complete(step);
  } else if (what.has_peer() && what.peer == step.context->rank) {
    loopback_.start(step);
  } else if (what.has_peer()) {
    ++step.execution().messages;
    what.receives() ? messages_.receive(step) : messages_.send(step);
  } else if (step.is_remote) {
    pipeline_->copy(step, step, [this, &step] { tracker_.complete(step); });
  } else if (what.bytes <= immediate_copy_bytes) {
    data_.run_local(step, 0, what.bytes);
    tracker_.complete(step);
  } else {
    local_work_.push({&step});
  }
}

bool Executor::run_local_slice() {
  if (local_work_.empty()) return false;
  const auto [step, done] = local_work_.pop();
  const std::uint64_t bytes = step->context->whole(slice_bytes);
  if (!step->context->error) data_.run_local(*step, done, bytes);
  const bool is_over = done + bytes >= step->bytes || step->context->error;
  is_over ? tracker_.complete(*step) : local_work_.push({step, done + bytes});
  return true;
}

bool Executor::divide_slice() {
  if (divisions_.empty()) return false;
  Execution& execution = *divisions_.pop();
  if (!execution.error) data_.divide_slice(execution);
  tracker_.release(execution);
  return true;
}

// Tells the peers of a failed operation, and ends the receives that nothing is writing to.
void Executor::withdraw(Execution& execution) {
  std::vector<Peer> peers;
  if (execution.is_open() && execution.steps.empty()) {  // without a schedule, any rank may be waiting
    for (int rank = 0; rank < std::ssize(execution.peers); ++rank) {
      if (execution.operation->shape.involves(rank)) peers.push_back(execution.peers[rank]);
    }
  }
  for (const StepState& step : execution.steps) {
    if (step.step->has_peer()) peers.push_back(step.peer);
  }
  std::sort(peers.begin(), peers.end());
  peers.erase(std::unique(peers.begin(), peers.end()), peers.end());
  for (const Peer peer : peers) {
    peer == execution.peers[execution.rank] ? loopback_.withdraw(execution)
                                            : messages_.outbox().send_abort(execution, peer);
  }
  tracker_.end_on_card(execution);
  for (StepState& step : execution.steps) messages_.withdraw(step);
  tracker_.release(execution);
}

void Executor::finish(Execution& execution) {
  if (execution.undivided > 0 && !execution.error) {
    ++execution.running;
    if (!execution.is_remote(Space::receive)) return divisions_.push(&execution);
    return pipeline_->divide(execution, [this, &execution] { tracker_.release(execution); });
  }
  Operation& operation = *execution.operation;
  if (execution.is_open()) {
    messages_.close(execution);
    history_.add(execution);
  }
  give_back_memory(execution);
  for (Execution* follower : execution.followers) begin(*follower, execution.error);
  execution.followers.clear();
  execution.steps.clear();
  execution.schedule.reset();
  const std::optional<Error> error = std::exchange(execution.error, std::nullopt);
  --running_;
  spare_.splice(spare_.begin(), executions_, execution.position);
  if (spare_.size() > most_spare_executions) spare_.pop_back();
  complete(operation, error);
}

void Executor::complete(Operation& operation, const std::optional<Error>& error) {
  operation.execution = nullptr;
  operation.error = error;
  if (operation.timed) operation.finished_at = Clock::now();
  tracker_.has_completions = true;
  listener_.on_finish(operation);
  operation.in_flight.store(false, std::memory_order_release);
}

bool Executor::progress() {
  if (ended_) return false;
  bool any = messages_.poll();
  any |= settle();
  if (pipeline_) any |= pipeline_->progress();
  any |= messages_.progress();
  any |= run_local_slice();
  any |= loopback_.progress();
  any |= divide_slice();
  any |= settle();
  return any;
}

std::byte* Executor::address(Message& message) {
  const auto& step = static_cast<StepState&>(message);
  if (step.step->action == Action::receive_reduce) return nullptr;
  return data_.address(step.execution(), step.step->receives() ? step.step->target() : step.step->source());
}

Region* Executor::region_of(Message& message) {
  const auto& step = static_cast<StepState&>(message);
  return step.execution().regions.find(step, network_, data_,
                                       keeps_registrations_for(*step.execution().operation));
}

void Executor::read(Message& send, std::uint64_t offset, std::span<std::byte> into) {
  const auto& step = static_cast<StepState&>(send);
  data_.read(step.execution(), step.step->source().slice(offset, into.size()), into.data());
}

void Executor::write(Message& receive, std::uint64_t offset, std::span<const std::byte> data) {
  data_.deposit(static_cast<StepState&>(receive), offset, data);
}

void Executor::start_read(Message& send, std::uint64_t offset, std::span<std::byte> chunk,
                          Continuation&& done) {
  const auto& step = static_cast<StepState&>(send);
  pipeline_->read(step.execution(), step.step->source().slice(offset, chunk.size()), chunk.data(),
                  std::move(done));
}

void Executor::expect_chunk(Message& receive, std::uint64_t offset, std::uint64_t bytes) {
  auto& step = static_cast<StepState&>(receive);
  if (pipeline_->fetch_operand(step, offset, bytes, [this, &step] { end_deposit(step); })) ++step.deposits;
}

void Executor::write_chunk(Message& receive, std::uint64_t offset, std::span<std::byte> chunk,
                           Continuation&& done) {
  auto& step = static_cast<StepState&>(receive);
  pipeline_->deposit_chunk(step, offset, chunk, as_deposit(step, std::move(done)));
}

void Executor::write_frame(Message& receive, std::uint64_t offset, std::span<const std::byte> data,
                           Continuation&& done) {
  auto& step = static_cast<StepState&>(receive);
  pipeline_->deposit_frame(step, offset, data, as_deposit(step, std::move(done)));
}

Continuation Executor::as_deposit(StepState& step, Continuation done) {
  ++step.deposits;
  return [this, &step, done = std::move(done)] {
    done();
    end_deposit(step);
  };
}

void Executor::end_deposit(StepState& step) {
  if (--step.deposits == 0 && step.phase == Message::Phase::done) tracker_.complete(step);
}

void Executor::on_complete(Message& message) {
  auto& step = static_cast<StepState&>(message);
  --step.execution().messages;
  if (step.deposits == 0) return tracker_.complete(step);
  step.phase = Message::Phase::done;
  pipeline_->drop_operands(step);
}

void Executor::on_error(MessageContext& context, const Error& error) {
  tracker_.fail(static_cast<Execution&>(context), error);
}

Message* Executor::find_receive(MessageContext& context, const Envelope& envelope) {
  return step_for(envelope, static_cast<Execution&>(context), tracker_);
}

// If we have finished without this message, it is too late for an error here, and may be for the sender too.
bool Executor::is_late(Peer from, const Envelope& envelope) {
  const History::Finished* finished = history_.find(envelope.context);
  if (finished == nullptr || envelope.kind == FrameKind::abort) return finished != nullptr;
  const Error error = why_unexpected(envelope, *finished);
  if (envelope.offset == 0) messages_.outbox().send_abort(finished->id, finished->rank, error, from);
  if (!std::exchange(has_reported_late_message_, true))
    listener_.on_note(nullptr,
                      fmt::format("ranks disagree on a call that has returned here: {}", error.what()));
  return true;
}

void Executor::on_peer_lost(Peer peer, const Error& error, bool is_cut_off) {
  const auto is_affected = [&](const StepState& step) {
    return step.peer == peer && (is_cut_off ? step.waits_for_peer() : step.awaits_frames());
  };
  for (Execution& execution : executions_) {
    if (std::any_of(execution.steps.begin(), execution.steps.end(), is_affected))
      tracker_.fail(execution, error);
  }
}

void Executor::watch(Clock::time_point now, RankState rank) {
  if (ended_) return;
  messages_.housekeep();
  scratch_.trim(now);
  for (Execution* execution : tracker_.on_card) fail_for_lost_peer(*execution);
  // The only way to take buffers back from a peer that does not answer is to close the endpoints.
  if (const Execution* stuck = watchdog_.watch(now, rank)) {
    abort({SIDELANE_PEER_FAILED,
           fmt::format("this rank has left the job, as a peer did not let go of a failed call's buffers: {}",
                       stuck->error->what())});
  }
  settle();
}

void Executor::cancel_all() {
  for (Execution& execution : executions_) {
    if (execution.is_open()) tracker_.fail(execution, cancelled());
  }
}

void Executor::close(Clock::time_point deadline) {
  if (ended_) return;
  cancel_all();
  Backoff backoff;
  for (Clock::time_point next_watch; is_owed() && Clock::now() < deadline;) {
    if (progress()) {
      backoff.reset();
      continue;
    }
    backoff.pause(backoff::unsignalled);
    if (Clock::now() < next_watch) continue;
    watch(Clock::now());
    next_watch = Clock::now() + watch_interval;
  }
  messages_.drain(deadline);
  abort(cancelled());
}

void Executor::abort(const Error& error) {
  if (ended_) return;
  ended_ = error;
  messages_.disconnect();
  for (const Execution& execution : executions_) {
    execution.operation->execution = nullptr;
    if (execution.state == Execution::State::held) continue;  // an event fails when it is signalled
    execution.operation->after = nullptr;
    complete(*execution.operation, execution.error ? execution.error : ended_);
  }
  tracker_.on_card.clear();
  executions_.clear();
  registered_.clear();
}

}  // namespace sidelane::core
