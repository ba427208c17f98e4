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
    kind.reduces()
        ? reduce(call)
        : move_data(call.shape.collective, call.shape, PackedBuffer(call.send), PackedBuffer(call.receive));
  });
  if (!is_posted_by_a_peer) return;
  host_->channel().forget_call();
  executor_.run(call, policy);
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
