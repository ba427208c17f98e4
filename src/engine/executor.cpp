#include "engine/executor.hpp"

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

Error cancelled() { return {SIDELANE_CANCELLED, "the operation was cancelled"}; }

}  // namespace

Executor::Executor(Network& network, RankMemory& memory, Selection selection)
    : network_(network),
      selection_(std::move(selection)),
      data_(memory),
      outbox_(network),
      sender_(network, outbox_, data_, tracker_),
      receiver_(network, outbox_, data_, tracker_),
      matcher_(outbox_, receiver_, tracker_) {}

void Executor::start(Operation& operation) {
  Operation* after = operation.after;
  if (after != nullptr && after->pending()) return after->followers.push_back(&operation);
  begin(operation, after != nullptr ? after->error : std::nullopt);
  settle();
}

// An operation that is doomed from the start is planned all the same, so that its peers can be told.
void Executor::begin(Operation& operation, const std::optional<Error>& inherited) {
  ++open_;
  operation.after = nullptr;
  operation.running = 1;
  operation.steps.clear();
  if (inherited) tracker_.fail(operation, *inherited);
  if (operation.team) {
    try {
      prepare(operation);
      if (!operation.error) tracker_.begin(operation);
    } catch (const std::exception&) {
      tracker_.fail(operation, current_error());
    }
    matcher_.open(operation);
  }
  tracker_.release(operation);
}

void Executor::prepare(Operation& operation) {
  operation.signature = signature_of(operation);
  if (!operation.schedule)
    operation.schedule = operation.team->plans.get(operation.shape, operation.team->topology, selection_);
  operation.steps.resize(operation.schedule->size());
  if (traits(operation.shape.collective).reduces()) operation.reducer = Reducer(operation.type, operation.op);
  operation.scratch = scratch_.take(operation.schedule->scratch_bytes());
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
  tracker_.has_news = true;
  operation.in_flight.store(false, std::memory_order_release);
}

bool Executor::progress() {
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
  const auto transports = network_.transports();
  return open_ > 0 || !outbox_.empty() ||
         std::any_of(transports.begin(), transports.end(),
                     [](const Transport* transport) { return transport->has_backlog(); });
}

void Executor::on_frame(Peer from, std::span<const std::byte> frame) {
  if (frame.empty()) return;
  if (decode<FrameKind>(frame) >= FrameKind::grant) return sender_.on_reply(from, decode<Reply>(frame));
  matcher_.on_frame(from, frame);
}

void Executor::for_each_step(Phase phase, FunctionRef<void(StepRef)> visit) {
  matcher_.for_each_open([&](Operation& operation) {
    for (StepId id = 0; id < operation.steps.size(); ++id) {
      if (operation.steps[id].phase == phase) visit({&operation, id});
    }
  });
}

void Executor::on_lost(Peer peer, const std::string& reason) {
  if (outbox_.loss(peer) != nullptr) return;
  outbox_.lose(peer, reason);
  sender_.on_lost(peer);
  receiver_.on_lost(peer);
  for_each_step(Phase::listening, [&](StepRef step) {
    if (step.peer() == peer) tracker_.fail(step, *outbox_.loss(peer));
  });
}

void Executor::probe_peers() {
  std::vector<bool> probed(network_.host_of().size());
  const auto probe = [&](StepRef step) {
    if (probed[index(step.peer())]) return;
    probed[index(step.peer())] = true;
    network_.route(step.peer()).transport->probe(step.peer());
  };
  for_each_step(Phase::listening, probe);
  for_each_step(Phase::transferring, probe);
}

void Executor::close(Clock::time_point deadline) {
  matcher_.for_each_open([&](Operation& operation) { tracker_.fail(operation, cancelled()); });
  while (busy() && Clock::now() < deadline) {
    if (progress()) continue;
    probe_peers();
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
  network_.close(*this, deadline);
  for (int rank = 0; rank < std::ssize(network_.host_of()); ++rank)
    outbox_.lose(Peer{rank}, "this context is closed");

  // Whatever still waits for a peer is safe to end, now that the network is closed.
  settle();
  while (open_ > 0) {
    matcher_.for_each_open([&](Operation& operation) { tracker_.finished.push(&operation); });
    settle();
  }
}

}  // namespace sidelane::core
