#include "engine/executor/executor.hpp"

#include <algorithm>
#include <thread>

#include "base/error.hpp"

namespace sidelane::core {
namespace {

using Phase = StepState::Phase;

// Longer copies wait their turn behind the network.
constexpr std::uint64_t immediate_copy_bytes = 16 * KiB;

Signature signature_of(const Descriptor& call) {
  const CollectiveTraits& kind = traits(call.shape.collective);
  Signature signature{
      .bytes = call.shape.agreed_bytes(), .root = call.shape.root, .collective = call.shape.collective};
  // These know the exact total, of which the agreed size is only a mean.
  if (kind.form == Form::v && kind.pattern == Pattern::allgather)
    signature.bytes = call.shape.receive.total();
  if (kind.form == Form::v && kind.pattern == Pattern::reduce_scatter)
    signature.bytes = call.shape.send.total();
  if (kind.reduces()) {
    signature.op = static_cast<std::uint8_t>(call.op);
    signature.type = static_cast<std::uint8_t>(call.type);
  }
  signature.swaps_in_place = kind.pattern == Pattern::alltoall && call.shape.in_place ? 1 : 0;
  return signature;
}

}  // namespace

Executor::Executor(Network& network, RankMemory& memory, Listener& listener, Options options)
    : network_(network),
      listener_(listener),
      selection_(std::move(options.selection)),
      tracker_(listener, options.timeline),
      data_(memory),
      outbox_(network),
      sender_(network, outbox_, data_, tracker_),
      receiver_(network, outbox_, data_, tracker_),
      matcher_(outbox_, receiver_, tracker_, listener),
      watchdog_(network, outbox_, matcher_, tracker_, listener, options.stalls) {}

void Executor::plan(Operation& operation) const {
  if (!operation.schedule)
    operation.schedule = operation.team->plans.get(operation.shape, operation.team->topology, selection_);
}

void Executor::refuse(Operation& operation, const Error& error) {
  begin(operation, error);
  settle();
}

void Executor::start(Operation& operation) {
  if (ended_) return refuse(operation, *ended_);
  Operation* after = operation.after;
  if (after != nullptr && after->pending()) return after->followers.push_back(&operation);
  begin(operation, after != nullptr ? after->error : std::nullopt);
  settle();
}

void Executor::begin(Operation& operation, const std::optional<Error>& initial_error) {
  ++open_;
  operation.after = nullptr;
  operation.running = 1;
  operation.steps.clear();
  operation.stall = {};
  if (initial_error) tracker_.fail(operation, *initial_error);
  if (operation.team) {
    operation.signature = signature_of(operation);
    try {
      if (initial_error) {
        operation.schedule.reset();
      } else {
        plan(operation);
        operation.steps.resize(operation.schedule->size());
        if (traits(operation.shape.collective).reduces())
          operation.reducer = Reducer(operation.type, operation.op);
        operation.scratch = scratch_.take(operation.schedule->scratch_bytes());
        tracker_.begin(operation);
      }
    } catch (const std::exception&) {
      tracker_.fail(operation, current_error());
    }
    matcher_.open(operation);
  }
  tracker_.release(operation);
}

void Executor::cancel(Operation& operation) {
  if (!operation.pending()) return;
  if (operation.after != nullptr) std::erase(operation.after->followers, &operation);
  operation.running > 0 ? tracker_.fail(operation, cancelled()) : begin(operation, cancelled());
  settle();
}

// Empties the tracker's queues, which feed one another.
bool Executor::settle() {
  for (bool any = false;; any = true) {
    if (!tracker_.failed.empty()) {
      Operation& operation = *tracker_.failed.pop();
      matcher_.withdraw(operation);
      tracker_.release(operation);
    } else if (!tracker_.ready.empty()) {
      run(tracker_.ready.pop());
    } else if (!tracker_.finished.empty()) {
      finish(*tracker_.finished.pop());
    } else {
      return any;
    }
  }
}

void Executor::run(StepRef step) {
  const Step& what = step.step();
  if (step.operation->error) {
    tracker_.complete(step);
  } else if (what.action == Action::send) {
    sender_.start(step);
  } else if (what.receives()) {
    matcher_.listen(step);
  } else if (what.bytes <= immediate_copy_bytes) {
    data_.run_local(step, 0, what.bytes);
    tracker_.complete(step);
  } else {
    local_work_.push({step});
  }
}

bool Executor::run_local_slice() {
  if (local_work_.empty()) return false;
  auto& [step, done] = local_work_.front();
  const std::uint64_t bytes = step.operation->whole(slice_bytes);
  if (!step.operation->error) data_.run_local(step, std::exchange(done, done + bytes), bytes);
  if (done >= step.step().bytes || step.operation->error) tracker_.complete(local_work_.pop().step);
  return true;
}

void Executor::finish(Operation& operation) {
  --open_;
  if (operation.team) matcher_.close(operation);
  scratch_.give_back(std::exchange(operation.scratch, {}));
  for (Operation* follower : operation.followers) begin(*follower, operation.error);
  operation.followers.clear();
  if (operation.timed) operation.finished_at = Clock::now();
  tracker_.has_completions = true;
  listener_.on_finish(operation);
  operation.in_flight.store(false, std::memory_order_release);
}

bool Executor::progress() {
  if (ended_) return false;
  bool any = false;
  for (Transport* transport : network_.transports()) any |= transport->poll(*this);
  any |= outbox_.flush();
  any |= settle();
  any |= sender_.progress();
  any |= receiver_.progress();
  any |= run_local_slice();
  any |= settle();
  return any;
}

bool Executor::busy() const {
  if (ended_) return false;
  const auto transports = network_.transports();
  return open_ > 0 || !outbox_.empty() ||
         std::any_of(transports.begin(), transports.end(),
                     [](const Transport* transport) { return transport->has_backlog(); });
}

void Executor::on_frame(Peer from, std::span<const std::byte> frame) {
  if (frame.empty()) return;
  const auto kind = decode<FrameKind>(frame);
  if (kind >= FrameKind::grant) return sender_.on_reply(from, decode<Reply>(frame));
  if (frame.size() < sizeof(Envelope)) return;
  if (kind == FrameKind::query) return watchdog_.on_query(from, frame);
  if (kind == FrameKind::answer) return watchdog_.on_answer(from, frame);
  matcher_.on_frame(from, frame);
}

void Executor::on_lost(Peer peer, const std::string& reason) {
  if (outbox_.loss(peer) == nullptr) outbox_.lose(peer, reason);
  sender_.on_lost(peer);
  receiver_.on_lost(peer);
  fail_steps(peer, Phase::listening);
}

// Transfers are left open. If they do not end by themselves, the watchdog has the network severed.
void Executor::on_cut_off(Peer peer, const std::string& reason) {
  if (outbox_.loss(peer) == nullptr) outbox_.lose(peer, reason);
  fail_steps(peer, Phase::listening);
  fail_steps(peer, Phase::transferring);
}

void Executor::fail_steps(Peer peer, Phase phase) {
  matcher_.for_each_open([&](Operation& operation) {
    for (StepId id = 0; id < operation.steps.size(); ++id) {
      if (operation.steps[id].phase == phase && StepRef{&operation, id}.peer() == peer)
        tracker_.fail(operation, *outbox_.loss(peer));
    }
  });
}

void Executor::watch(Clock::time_point now) {
  if (ended_) return;
  for (Transport* transport : network_.transports()) transport->housekeep();
  if (const Operation* stuck = watchdog_.watch(now)) {
    end_all(
        {SIDELANE_PEER_FAILED,
         fmt::format("this rank has left the job, as a peer did not let go of a failed call's buffers: {}",
                     stuck->error->what())});
  }
  settle();
}

void Executor::close(Clock::time_point deadline) {
  matcher_.for_each_open([&](Operation& operation) { tracker_.fail(operation, cancelled()); });
  for (Clock::time_point next_watch; busy() && Clock::now() < deadline;) {
    if (progress()) continue;
    std::this_thread::sleep_for(std::chrono::microseconds(100));
    if (Clock::now() < next_watch) continue;
    watch(Clock::now());
    next_watch = Clock::now() + watch_interval;
  }
  for (Transport* transport : network_.transports()) transport->drain(*this, deadline);
  end_all(cancelled());
}

// The only way to take buffers back from a peer that does not answer is to close the endpoints.
void Executor::end_all(const Error& error) {
  ended_ = error;
  network_.disconnect();
  for (int rank = 0; rank < std::ssize(network_.host_of()); ++rank) outbox_.lose(Peer{rank}, error.what());
  matcher_.for_each_open([&](Operation& operation) { tracker_.fail(operation, error); });
  settle();
  while (open_ > 0) {
    matcher_.for_each_open([&](Operation& operation) { tracker_.finished.push(&operation); });
    settle();
  }
}

}  // namespace sidelane::core
