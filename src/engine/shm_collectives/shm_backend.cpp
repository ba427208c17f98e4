#include "engine/shm_collectives/shm_backend.hpp"

#include "engine/shm_collectives/contiguous_operands.hpp"

namespace sidelane::core {
namespace {

// From here on the executor's sends wait for their receivers too.
constexpr std::uint64_t largest_eager_message = 64 * KiB;

}  // namespace

bool ShmBackend::takes(const Descriptor& call, const WaitPolicy& /*policy*/) {
  const Shape& shape = call.shape;
  const CollectiveTraits& kind = traits(shape.collective);
  if (kind.pattern > Pattern::reduce_scatter || selection_.is_overridden(shape) ||
      host_->channel().is_closed())
    return false;
  if (!host_->has_large_chunks()) {
    const bool has_block_for_each = kind.send >= Parts::per_rank;
    if (kind.form != Form::regular ||
        shape.agreed_bytes() * (has_block_for_each ? host_->size() : 1) > host_->channel().chunk_bytes())
      return false;
  }
  if (matching_ == Matching::by_form || kind.pattern == Pattern::barrier) return true;
  // Finding out whether a peer has posted the call means waiting for all. Only calls that do so anyway come
  // here.
  return shape.agreed_bytes() > (kind.rooted() || kind.form != Form::regular ? largest_eager_message : 0);
}

bool ShmBackend::do_all_run_it() {
  try {
    host_->barrier();
  } catch (const SkippedCall&) {
    return false;
  }
  host_->channel().next_phase();
  return true;
}

void ShmBackend::run(Operation& call, const WaitPolicy& policy) {
  bool is_posted_by_a_peer = false;
  host_->run(call, policy, [&] {
    const CollectiveTraits& kind = traits(call.shape.collective);
    if (matching_ == Matching::any_form) {
      is_posted_by_a_peer = !do_all_run_it();
      if (is_posted_by_a_peer || kind.pattern == Pattern::barrier) return;
    }
    kind.reduces() ? reduce(call) : move_data(call);
  });
  if (!is_posted_by_a_peer) return;
  host_->channel().forget_call();
  executor_.run(call, policy);
}

void ShmBackend::move_data(const Descriptor& call) {
  const Shape& shape = call.shape;
  const CollectiveTraits& kind = traits(shape.collective);
  const bool is_regular = kind.form == Form::regular;
  const int me = host_->rank();
  const PackedBuffer send(call.send);
  const PackedBuffer receive(call.receive);
  const auto copy_own = [&](int sent_block, int received_block) {
    if (shape.in_place) return;
    send.from(shape.send.offset(sent_block))
        .copy_to(receive.from(shape.receive.offset(received_block)), shape.send.bytes(sent_block));
  };

  switch (kind.pattern) {
    case Pattern::barrier: return host_->barrier();
    case Pattern::bcast: return host_->broadcast(receive, shape.receive.total(), shape.root);
    case Pattern::allgather:
      return host_->allgather(shape.in_place ? receive.from(shape.receive.offset(me)) : send, receive,
                              shape.receive);
    case Pattern::gather:
      if (me != shape.root) return host_->gather(send, shape.send, shape.root, is_regular);
      copy_own(0, me);
      return host_->gather(receive, shape.receive, shape.root, is_regular);
    case Pattern::scatter:
      if (me != shape.root) return host_->scatter(receive, shape.receive, shape.root, is_regular);
      host_->scatter(send, shape.send, shape.root, is_regular);
      return copy_own(me, 0);
    default:
      host_->exchange({.send = {shape.in_place ? receive : send, &shape.send, host_->others()},
                       .receive = {receive, &shape.receive, host_->others()},
                       .is_regular = is_regular,
                       .is_in_place = shape.in_place});
      return copy_own(me, me);
  }
}

void ShmBackend::reduce(const Descriptor& call) {
  const Shape& shape = call.shape;
  const CollectiveTraits& kind = traits(shape.collective);
  const ContiguousOperands operands(call);
  if (kind.pattern != Pattern::reduce_scatter) {
    host_->reduce(operands.input, operands.output, shape.send.total(),
                  kind.rooted() ? shape.root : HostCollectives::everyone);
  } else {
    // In place, the result goes to the front only when nothing there is needed any more.
    std::byte* sum = shape.in_place ? operands.input + shape.send.offset(host_->rank()) : operands.output;
    host_->reduce_scatter(operands.input, shape.send, sum, kind.form == Form::regular);
    if (sum != operands.output && shape.receive.total() > 0)
      std::memmove(operands.output, sum, shape.receive.total());
  }
  operands.store_result();
}

}  // namespace sidelane::core
