#include "engine/executor/receiver.hpp"

#include "base/error.hpp"

namespace sidelane::core {
namespace {

constexpr int grants_per_message = 4;
constexpr std::uint64_t largest_grant = 8 * MiB;  // each one's signal shows the watchdog that bytes move

}  // namespace

void Receiver::on_data(StepRef step, std::uint64_t offset, std::span<const std::byte> data) {
  data_.deposit(step, offset, data);
  step.state().received += data.size();
  if (step.state().received >= step.step().bytes) complete(step);
}

void Receiver::complete(StepRef step) {
  if (ways_.is_timing(step)) ways_.end(Clock::now());
  tracker_.complete(step);
}

// The ring needs the sender's core, which a program that computes has other uses for.
bool Receiver::prefers_ring(StepRef step, const RequestToSend& offer) {
  const bool both_attend = offer.is_awaited != 0 && step.operation->awaited.load(std::memory_order_relaxed);
  return both_attend && ways_.begin(step, Clock::now()) == CopyMethodTuner::ring;
}

void Receiver::on_offer(StepRef step, const RequestToSend& offer) {
  if (offer.source == RequestToSend::Source::frames_only) return ask_for_frames(step, offer);
  const Step& receive = step.step();
  const Peer peer = step.peer();
  const Route& route = network_.route(peer);
  Incoming incoming{step, offer};
  if (receive.action == Action::receive) incoming.target = data_.address(*step.operation, receive.target());

  if (route.reader != nullptr) {
    const bool can_fetch = route.reader->view(peer, offer.memory) != nullptr ||
                           (incoming.target != nullptr && route.reader->should_read(peer, receive.bytes) &&
                            !prefers_ring(step, offer));
    if (!can_fetch) return ask_for_frames(step, offer);
    step.state().phase = StepState::Phase::transferring;
    fetching_.push(incoming_.insert(std::move(incoming)));
    return;
  }

  if (route.writer == nullptr) return ask_for_frames(step, offer);
  if (incoming.target == nullptr ||
      !route.writer->register_memory({incoming.target, receive.bytes}, Writer::Role::target,
                                     incoming.registration)) {
    incoming.target = nullptr;
    if (!staging_.usable(*route.writer, data_.memory())) return ask_for_frames(step, offer);
  }
  step.state().phase = StepState::Phase::transferring;
  const Token token = incoming_.insert(std::move(incoming));
  grant_more(token, *incoming_.find(token));
}

void Receiver::ask_for_frames(StepRef step, const RequestToSend& offer) {
  step.state().phase = StepState::Phase::listening;
  outbox_.send(step.peer(),
               Reply{.kind = FrameKind::stream, .sender = offer.sender, .offset = step.state().received});
}

void Receiver::fetch_slice(Token token, Incoming& incoming) {
  const StepRef step = incoming.step;
  if (step.operation->error) return end(token, incoming);
  Reader& reader = *network_.route(step.peer()).reader;
  std::uint64_t& received = step.state().received;
  const std::uint64_t bytes = std::min(step.operation->whole(slice_bytes), step.step().bytes - received);
  const RemoteMemory source = incoming.offer.memory.advanced(received);
  if (const std::byte* view = reader.view(step.peer(), source)) {
    data_.deposit(step, received, {view, bytes});
  } else if (incoming.target == nullptr ||
             !reader.read(step.peer(), source, {incoming.target + received, bytes})) {
    ask_for_frames(step, incoming.offer);  // some mappings, such as a device's, cannot be read from outside
    incoming_.erase(token);
    return;
  }
  received += bytes;
  step.operation->stall.has_moved = true;
  if (received < step.step().bytes) return;
  if (!reader.is_connected(step.peer())) {
    tracker_.fail(*step.operation,
                  {SIDELANE_PEER_FAILED, fmt::format("rank {} has given it up", step.step().peer)});
  }
  end(token, incoming);
}

// Each grant is one write with one signal, so nothing depends on the order in which writes land.
void Receiver::grant_more(Token token, Incoming& incoming) {
  const StepRef step = incoming.step;
  const bool is_direct = incoming.target != nullptr && incoming.offer.source == RequestToSend::Source::direct;
  const std::uint64_t limit = is_direct ? largest_grant : StagingPool::chunk_bytes;
  const Writer& writer = *network_.route(step.peer()).writer;
  const std::uint64_t most = step.operation->whole(std::min(limit, writer.largest_write()));
  while (incoming.granted < step.step().bytes && incoming.open_grants < grants_per_message &&
         !step.operation->error) {
    if (incoming.target == nullptr && staging_.exhausted()) {
      if (!std::exchange(incoming.queued, true)) awaiting_chunk_.push(token);
      return;
    }
    const Grant grant{token, incoming.granted, std::min(most, step.step().bytes - incoming.granted),
                      incoming.target == nullptr ? staging_.take() : nullptr};
    const RemoteMemory target = grant.chunk != nullptr ? staging_.remote(writer, grant.chunk)
                                                       : incoming.registration.remote.advanced(grant.offset);
    outbox_.send(step.peer(), Reply{FrameKind::grant,
                                    {},
                                    incoming.offer.sender,
                                    grants_.insert(grant),
                                    grant.offset,
                                    grant.bytes,
                                    target});
    incoming.granted += grant.bytes;
    ++incoming.open_grants;
  }
  if (incoming.open_grants == 0) end(token, incoming);
}

void Receiver::on_signal(Token signal) {
  const Grant* found = grants_.find(signal);
  if (found == nullptr) return;
  const Grant grant = *found;
  grants_.erase(signal);
  Incoming& incoming = *incoming_.find(grant.incoming);
  if (grant.chunk != nullptr) data_.deposit(incoming.step, grant.offset, {grant.chunk, grant.bytes});
  staging_.give_back(grant.chunk);
  --incoming.open_grants;
  incoming.step.operation->stall.has_moved = true;
  grant_more(grant.incoming, incoming);
}

void Receiver::end(Token token, const Incoming& incoming) {
  const StepRef step = incoming.step;
  const bool failed = step.operation->error.has_value();
  if (failed) outbox_.send_abort(*step.operation, step.peer());
  outbox_.send(step.peer(),
               Reply{.kind = failed ? FrameKind::refuse : FrameKind::done, .sender = incoming.offer.sender});
  incoming_.erase(token);
  complete(step);
}

void Receiver::on_lost(Peer peer) {
  grants_.for_each([&](Token signal, const Grant& grant) {
    if (incoming_.find(grant.incoming)->step.peer() != peer) return;
    staging_.give_back(grant.chunk);
    grants_.erase(signal);
  });
  incoming_.for_each([&](Token token, const Incoming& incoming) {
    if (incoming.step.peer() != peer) return;
    tracker_.fail(*incoming.step.operation, *outbox_.loss(peer));
    end(token, incoming);
  });
}

bool Receiver::progress() {
  bool moved = false;
  for (; !awaiting_chunk_.empty() && !staging_.exhausted(); moved = true) {
    const Token token = awaiting_chunk_.pop();
    Incoming* incoming = incoming_.find(token);
    if (incoming != nullptr && std::exchange(incoming->queued, false)) grant_more(token, *incoming);
  }
  if (fetching_.empty()) return moved;
  const Token token = fetching_.front();
  if (Incoming* incoming = incoming_.find(token)) fetch_slice(token, *incoming);
  if (incoming_.find(token) == nullptr) fetching_.pop();
  return true;
}

}  // namespace sidelane::core
